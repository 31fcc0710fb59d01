"""TrainingExample records, read and written by Python's protobuf package."""

import io
import json

import pytest
from support.go_records import examples_of, quiet_game, sgf_of

pytest.importorskip("google.protobuf")
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, proto  # noqa: E402

MOVES = quiet_game(9, 1, 20)
EXAMPLES = list(examples_of(9, MOVES, "B"))


def message_class(syntax):
    """proto3 packs repeated floats, and proto2 gives each a tag."""
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax=syntax)
    message = file.message_type.add(name="TrainingExample")
    kinds = descriptor_pb2.FieldDescriptorProto
    for number, name in enumerate(["board_planes", "mcts_policy", "game_result"], 1):
        label = kinds.LABEL_OPTIONAL if number == 3 else kinds.LABEL_REPEATED
        message.field.add(name=name, number=number, type=kinds.TYPE_FLOAT, label=label)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("TrainingExample"))


def read(path):
    stream, kind, found = io.BytesIO(path.read_bytes()), message_class("proto3"), []
    while (message := proto.parse_length_prefixed(kind, stream)) is not None:
        found.append((list(message.board_planes), list(message.mcts_policy), message.game_result))
    return found


def test_protobuf_reads_an_export(headrace, tmp_path):
    (tmp_path / "game.sgf").write_text(sgf_of(9, MOVES, "B+R"))
    headrace("go", "positions", tmp_path / "game.sgf", "-o", tmp_path / "out.pb")
    assert read(tmp_path / "out.pb") == EXAMPLES


@pytest.mark.parametrize("syntax", ["proto2", "proto3"])
def test_what_protobuf_writes_is_imported(headrace, tmp_path, syntax):
    kind = message_class(syntax)
    with open(tmp_path / "in.pb", "wb") as file:
        for planes, policy, result in EXAMPLES:
            visits = [800 * share for share in policy]
            message = kind(board_planes=planes, mcts_policy=visits, game_result=result)
            proto.serialize_length_prefixed(message, file)
    done = headrace("go", "positions", tmp_path / "in.pb", "-o", tmp_path / "out.pb", "--json")
    assert json.loads(done.stdout)["damaged"] == 0
    assert read(tmp_path / "out.pb") == EXAMPLES
