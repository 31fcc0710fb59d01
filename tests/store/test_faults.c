// Full disks, read-only folders and damaged files.
#include "store/fixture.h"

#include "base/random.h"

#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// SQLite's writes pass through here. Once `writes_left` is spent, the disk is full, or the
// process is killed.
static int64_t writes_left = INT64_MAX;
static bool die_instead;

static ssize_t limited_write(int fd, const void *bytes, size_t size, off_t offset) {
    if (writes_left-- <= 0) {
        errno = ENOSPC;
        return -1;
    }
    ssize_t written = pwrite(fd, bytes, size, offset);
    if (die_instead && writes_left == 0)
        raise(SIGKILL);
    return written;
}

static int set_up(void **state) {
    (void)state;
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    vfs->xSetSystemCall(vfs, "pwrite", (sqlite3_syscall_ptr)limited_write);
    vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)limited_write);
    // Giving up all capabilities makes permissions bind root too.
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return (int)syscall(SYS_capset, &header, none);
}

// Step 1 has trained group 0, and groups 1 and 2 are ready.
static hr_store *small_run(const char *folder) {
    hr_store *store = start_run(folder);
    for (int i = 0; i < 3; i++)
        add_usable(store, 0);
    int64_t id;
    require(take_ids(store, 1, 0, &id));
    assert_ok(try_commit(store, 1, "one"));
    return store;
}

static void expect_small_run(const char *folder) {
    hr_store *reader = open_store(folder, HR_STORE_READ_ONLY);
    hr_store_summary summary = summarize(reader);
    require(summary.step == 1 && summary.busy_s == 1 && summary.ledger.trained == GROUP_SIZE &&
            summary.ledger.produced == 3 * GROUP_SIZE);
    expect_weights(reader, 1, 1, "one");
    hr_store_close(reader);
}

static bool try_open(const char *folder, hr_store_access access) {
    hr_store *store;
    bool ok = hr_store_open(&store, folder, access, &test_error);
    require(ok == (store != NULL));
    hr_store_close(store);
    return ok;
}

static hr_buf read_file(const char *path) {
    hr_buf content = {0};
    assert_ok(hr_file_read(path, &content, &test_error));
    return content;
}

static void expect_refused_untouched(const char *folder, const char *words) {
    hr_path path = hr_path_join(folder, "store.db");
    hr_buf before = read_file(path.text);
    assert_fails(try_open(folder, HR_STORE_READ_ONLY), words);
    assert_fails(try_open(folder, HR_STORE_READ_WRITE), words);
    assert_fails(false, path.text);
    hr_buf after = read_file(path.text);
    require(after.size == before.size);
    assert_memory_equal(after.data, before.data, before.size);
    hr_buf_free(&before);
    hr_buf_free(&after);
}

static void idle_calls_neither_write_nor_lock(void **state) {
    (void)state;
    hr_path folder = scratch_folder(), path = hr_path_join(folder.text, "store.db");
    hr_store *store = small_run(folder.text);
    sqlite3 *holder;
    require(sqlite3_open(path.text, &holder) == SQLITE_OK);
    require(sqlite3_exec(holder, "BEGIN IMMEDIATE", NULL, NULL, NULL) == SQLITE_OK);
    writes_left = 0;
    int64_t ids[3];
    require(!take_ids(store, 3, 1, ids));
    require(claim_with(store, (hr_claim_request){{1, 1}, 1, 9, 2, HOUR, 0}).answer ==
            HR_CLAIM_LEAD);
    expect_small_run(folder.text);
    require(writes_left == 0);
    writes_left = INT64_MAX;
    sqlite3_close(holder);
    hr_store_close(store);
}

static void a_disk_that_fills_at_any_write_loses_nothing(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = small_run(folder.text);
    int64_t id, room;
    require(take_ids(store, 1, 1, &id));
    for (room = 0; writes_left = room, !try_commit(store, 2, NULL); room++) {
        assert_fails(false, "the disk is full");
        expect_small_run(folder.text);
    }
    require(room > 0);
    for (room = 0; writes_left = room, !hr_store_publish(store, "two", 3, &test_error); room++) {
        assert_fails(false, "the disk is full");
        expect_weights(store, 1, 2, "one");
    }
    writes_left = INT64_MAX;
    hr_group_header header = plain_header(claim_id(store), HR_VERDICT_USABLE, 0);
    for (room = 0; writes_left = room, !hr_store_deliver(store, &header, "", 0, &test_error);
         room++) {
        assert_fails(false, "the disk is full");
        require(summarize(store).claimed == 1 && summarize(store).delivered.groups == 3);
    }
    writes_left = 0;
    hr_store_close(store);
    writes_left = INT64_MAX;
    store = open_store(folder.text, HR_STORE_READ_ONLY);
    require(room > 0 && summarize(store).delivered.groups == 4);
    expect_weights(store, 1, 2, "two");
    hr_store_close(store);
}

static void a_full_disk_at_the_start_says_so(void **state) {
    (void)state;
    for (int64_t room = 0;; room++) {
        hr_path folder = scratch_folder();
        writes_left = room;
        bool opened = try_open(folder.text, HR_STORE_READ_WRITE);
        writes_left = INT64_MAX;
        if (opened)
            break;
        assert_fails(false, "the disk is full");
        hr_store_close(start_run(folder.text));
    }
}

static void kill_9_at_any_write_of_the_start_is_harmless(void **state) {
    (void)state;
    for (int status = 1, writes = 1; status != 0; writes++) {
        hr_path folder = scratch_folder();
        pid_t child = fork();
        if (child == 0) {
            writes_left = writes;
            die_instead = true;
            _exit(!try_open(folder.text, HR_STORE_READ_WRITE));
        }
        require(child > 0 && waitpid(child, &status, 0) == child);
        require(WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : status == 0 && writes > 1);
        if (!try_open(folder.text, HR_STORE_READ_ONLY))
            assert_fails(false, "holds no run");
        hr_store_close(start_run(folder.text));
    }
}

static void weights_that_do_not_fit_leave_actors_the_last_ones(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = small_run(folder.text);
    hr_path partial = hr_path_join(folder.text, "weights-1-2.bin.partial");
    require(symlink("/dev/full", partial.text) == 0);
    assert_fails(try_commit(store, 2, "two"), "the disk is full");
    expect_weights(store, 1, 1, "one");
    assert_ok(hr_store_publish(store, "two", 3, &test_error));
    expect_weights(store, 1, 2, "two");
    hr_store_close(store);
}

static void set_writable(const char *folder, bool writable) {
    const char *names[] = {"store.db", "store.db-wal", "store.db-shm"};
    for (size_t i = 0; i < HR_COUNT(names); i++) {
        hr_path path = hr_path_join(folder, names[i]);
        chmod(path.text, writable ? 0644 : 0444);
    }
    require(chmod(folder, writable ? 0755 : 0555) == 0);
}

static void a_read_only_folder_can_be_read(void **state) {
    (void)state;
    enum { CLOSED, LOG_NOT_MERGED, NO_LOG, FORMS };
    for (int form = 0; form < FORMS; form++) {
        hr_path folder = scratch_folder();
        hr_store *store = small_run(folder.text);
        writes_left = form == LOG_NOT_MERGED ? 0 : INT64_MAX;
        hr_store_close(store);
        writes_left = INT64_MAX;
        if (form == NO_LOG)
            run_sql(folder.text, "SELECT * FROM run");
        require(has_file(folder.text, "store.db-wal") == (form != NO_LOG));
        set_writable(folder.text, false);
        assert_fails(try_open(folder.text, HR_STORE_READ_WRITE), "read-only");
        expect_small_run(folder.text);
        require(chmod(folder.text, 0755) == 0);
        assert_fails(try_open(folder.text, HR_STORE_READ_WRITE), "read-only");
        set_writable(folder.text, true);
    }
}

static void a_reader_creates_and_changes_nothing(void **state) {
    (void)state;
    hr_path folder = scratch_folder(), absent = hr_path_join(folder.text, "absent");
    assert_fails(try_open(absent.text, HR_STORE_READ_ONLY), "holds no run");
    require(test_error.status == HR_BAD_INPUT && !hr_folder_exists(absent.text));
    hr_store_close(small_run(folder.text));
    hr_store *reader = open_store(folder.text, HR_STORE_READ_ONLY);
    int64_t epoch;
    assert_fails(hr_store_begin_epoch(reader, 0, &epoch, &test_error), "opened read-only");
    hr_store_close(reader);
    expect_small_run(folder.text);
}

static void other_databases_are_refused_untouched(void **state) {
    (void)state;
    hr_path folder = scratch_folder(), path = hr_path_join(folder.text, "store.db");
    hr_store_close(small_run(folder.text));
    run_sql(folder.text, "PRAGMA user_version = 2");
    expect_refused_untouched(folder.text, "has format 2");
    require(truncate(path.text, 10000) == 0);
    expect_refused_untouched(folder.text, "is damaged");
    assert_ok(hr_file_write(path.text, "not a database at all", 21, &test_error));
    expect_refused_untouched(folder.text, "is damaged");
    folder = scratch_folder();
    run_sql(folder.text, "CREATE TABLE customers (name)");
    expect_refused_untouched(folder.text, "another program's");
}

static void a_ledger_out_of_balance_is_reported(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_store *store = small_run(folder.text);
    run_sql(folder.text, "UPDATE run SET produced = produced + 1");
    hr_store_summary summary;
    assert_fails(hr_store_summarize(store, &summary, &test_error), "does not balance");
    hr_store_close(store);
}

static bool use_everything(const char *folder) {
    hr_store *store;
    hr_store_summary summary;
    hr_stored_group group = {0};
    int64_t epoch;
    bool found = true, taken;
    bool ok = hr_store_open(&store, folder, HR_STORE_READ_WRITE, &test_error) &&
              hr_store_summarize(store, &summary, &test_error);
    for (int64_t from = 0; ok && found; from = group.header.id + found)
        ok = hr_store_scan(store, from, &group, &found, &test_error);
    ok = ok && hr_store_begin_epoch(store, 0, &epoch, &test_error) &&
         hr_store_take(store, 1, 0, &group, &taken, &test_error) && try_commit(store, 1, NULL);
    hr_buf_free(&group.record);
    hr_store_close(store);
    return ok;
}

static void garbage_in_any_page_is_harmless_or_reported(void **state) {
    (void)state;
    enum { PAGE = 4096, GARBAGE = 48 };
    hr_path folder = scratch_folder(), path = hr_path_join(folder.text, "store.db");
    hr_store_close(small_run(folder.text));
    hr_buf sound = read_file(path.text);
    hr_random random = {5};
    int reported = 0;
    for (size_t round = 0; round < 2 * sound.size / PAGE; round++) {
        hr_buf copy = read_file(path.text);
        // A page starts with its header and ends with its rows.
        char *place = copy.data + round / 2 * PAGE + round % 2 * (PAGE - GARBAGE);
        for (int i = 0; i < GARBAGE; i++)
            place[i] = (char)hr_random_next(&random);
        hr_path other = scratch_folder(), damaged = hr_path_join(other.text, "store.db");
        assert_ok(hr_file_write(damaged.text, copy.data, copy.size, &test_error));
        if (!use_everything(other.text)) {
            assert_fails(false, "store.db is damaged");
            reported++;
        }
        hr_buf_free(&copy);
    }
    require(reported >= 10);
    hr_buf_free(&sound);
}

static void damaged_weights_are_never_handed_out(void **state) {
    (void)state;
    hr_path folder = scratch_folder(), path = hr_path_join(folder.text, "weights-1-1.bin");
    hr_store *store = small_run(folder.text);
    hr_buf file = read_file(path.text), weights = {0};
    hr_weights_version version = {0};
    bool fetched;
    for (size_t i = 0; i < file.size; i++) {
        assert_ok(hr_file_write(path.text, file.data, i, &test_error));
        assert_fails(hr_store_fetch_weights(store, &version, &weights, &fetched, &test_error),
                     "weights-1-1.bin is damaged");
        file.data[i] ^= 2;
        assert_ok(hr_file_write(path.text, file.data, file.size, &test_error));
        assert_fails(hr_store_fetch_weights(store, &version, &weights, &fetched, &test_error),
                     i / 8 == 1 ? "newer Headrace" : "weights-1-1.bin is damaged");
        file.data[i] ^= 2;
    }
    require(unlink(path.text) == 0);
    assert_fails(hr_store_fetch_weights(store, &version, &weights, &fetched, &test_error),
                 "weights-1-1.bin is missing");
    require(!fetched && version.epoch == 0);
    hr_buf_free(&file);
    hr_buf_free(&weights);
    hr_store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idle_calls_neither_write_nor_lock),
        cmocka_unit_test(a_disk_that_fills_at_any_write_loses_nothing),
        cmocka_unit_test(a_full_disk_at_the_start_says_so),
        cmocka_unit_test(kill_9_at_any_write_of_the_start_is_harmless),
        cmocka_unit_test(weights_that_do_not_fit_leave_actors_the_last_ones),
        cmocka_unit_test(a_read_only_folder_can_be_read),
        cmocka_unit_test(a_reader_creates_and_changes_nothing),
        cmocka_unit_test(other_databases_are_refused_untouched),
        cmocka_unit_test(a_ledger_out_of_balance_is_reported),
        cmocka_unit_test(garbage_in_any_page_is_harmless_or_reported),
        cmocka_unit_test(damaged_weights_are_never_handed_out),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
