"""A GTP program whose moves are its arguments, and then passes. `exit` and `hang` do that."""

import os
import sys
import time

print("A greeting, which is no answer.", flush=True)
for line in sys.stdin:
    command, answer = line.split()[0], "= "
    if command == "clear_board":
        moves = sys.argv[1:]
    elif command == "known_command":
        answer = "? unknown command"
    elif command == "genmove":
        move = moves.pop(0) if moves else "PASS"
        if move == "exit":
            sys.exit("out of cheese")
        if move == "hang":
            print(f"pid {os.getpid()}", file=sys.stderr, flush=True)
            time.sleep(60)
        answer += move
    print(answer, end="\r\n\r\n", flush=True)
