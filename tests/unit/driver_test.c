/* The driver's building blocks: hashes, canonical JSON, atomic files, cache records and anchors. */
#include "compiler/driver/anchors.h"
#include "compiler/driver/cache.h"
#include "compiler/support/digest.h"
#include "compiler/support/files.h"
#include "compiler/support/json.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    Arena arena;
    char *folder;
} Fixture;

static int set_up(void **state) {
    Fixture *fixture = test_calloc(1, sizeof *fixture);
    fixture->folder = arena_format(&fixture->arena, "/tmp/dfc-test-XXXXXX");
    *state = fixture;
    return mkdtemp(fixture->folder) ? 0 : -1;
}

/* Each test removes the files that it knows of, so this fails if a temporary one was left. */
static int tear_down(void **state) {
    Fixture *fixture = *state;
    int status = rmdir(fixture->folder);
    arena_free(&fixture->arena);
    test_free(fixture);
    return status;
}

static const char *path_of(Fixture *fixture, const char *name) {
    return arena_format(&fixture->arena, "%s/%s", fixture->folder, name);
}

static Text *text_of(Fixture *fixture, const char *string) {
    Text *text = ARENA_NEW(&fixture->arena, Text);
    text->arena = &fixture->arena;
    text_format(text, "%s", string);
    return text;
}

static int write_file(Fixture *fixture, const char *path, const Text *contents) {
    const char *culprit;
    return files_replace(&fixture->arena, &(FileToWrite){path, contents}, 1, &culprit);
}

static void digest_is_sha256(void **state) {
    Fixture *fixture = *state;
    assert_string_equal(digest_string(&fixture->arena, "abc"),
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

static void json_has_one_spelling(void **state) {
    Text *text = text_of(*state, "");
    json_write(json_pack("{s:f, s:[i]}", "b", 0.1, "a", 1), JSON_COMPACT, text);
    assert_string_equal(text_string(text), "{\"a\":[1],\"b\":0.1}\n");
}

static void one_failed_file_keeps_the_old_versions_of_all(void **state) {
    Fixture *fixture = *state;
    const char *good = path_of(fixture, "good"), *bad = path_of(fixture, "absent/bad"), *culprit;
    assert_int_equal(write_file(fixture, good, text_of(fixture, "old")), 0);

    const FileToWrite files[] = {{good, text_of(fixture, "new")}, {bad, text_of(fixture, "new")}};
    assert_int_equal(files_replace(&fixture->arena, files, 2, &culprit), ENOENT);
    assert_string_equal(culprit, bad);
    Text *contents = text_of(fixture, "");
    assert_int_equal(file_read(good, contents), 0);
    assert_string_equal(text_string(contents), "old");
    unlink(good);
}

static void every_damage_to_a_record_is_noticed(void **state) {
    Fixture *fixture = *state;
    const char *path = path_of(fixture, "key");
    Text *record = text_of(fixture, ""), *file = text_of(fixture, "");
    assert_int_equal(cache_write(fixture->folder, "key", text_of(fixture, "two\nlines")), 0);
    assert_true(cache_read(fixture->folder, "key", record));
    assert_string_equal(text_string(record), "two\nlines");

    assert_int_equal(file_read(path, file), 0);
    for (size_t i = 0; i < file->length; i++) {
        Text truncated = {.bytes = file->bytes, .length = i};
        assert_int_equal(write_file(fixture, path, &truncated), 0);
        assert_false(cache_read(fixture->folder, "key", text_of(fixture, "")));

        file->bytes[i] ^= 1;
        assert_int_equal(write_file(fixture, path, file), 0);
        assert_false(cache_read(fixture->folder, "key", text_of(fixture, "")));
        file->bytes[i] ^= 1;
    }
    unlink(path);

    const char *misplaced = path_of(fixture, "other");
    assert_int_equal(write_file(fixture, misplaced, file), 0);
    assert_false(cache_read(fixture->folder, "other", text_of(fixture, "")));
    unlink(misplaced);
}

static void a_place_takes_the_nearest_anchor_before_it(void **state) {
    (void)state;
    const SourceFile file = {0}, other = {0};
    Location places[] = {NOWHERE, {&file, 7, 3}, {&file, 2, 9}, {&other, 5, 1}, {&file, 7, 3}};
    const Anchors anchors = {places, COUNT_OF(places), COUNT_OF(places)};
    assert_int_equal(anchors_find(&anchors, (Location){&file, 7, 3}), 1);
    assert_int_equal(anchors_find(&anchors, (Location){&file, 7, 2}), 2);
    assert_int_equal(anchors_find(&anchors, (Location){&file, 1, 1}), 0);
    assert_int_equal(anchors_find(&anchors, NOWHERE), 0);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(digest_is_sha256),
        TEST(json_has_one_spelling),
        TEST(one_failed_file_keeps_the_old_versions_of_all),
        TEST(every_damage_to_a_record_is_noticed),
        TEST(a_place_takes_the_nearest_anchor_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
