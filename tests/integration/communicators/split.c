#include <criterion/criterion.h>

#include "support/job.h"

TestSuite(split, .timeout = 120);

enum { RANKS = 5 };

struct wish {
    int colours[RANKS], keys[RANKS];
    const char *members[RANKS]; /* of each rank's part, by old rank; null for none */
};

static const struct wish wishes[] = {
    {{0, 1, 0, 1, 0}, {0}, {"024", "13", "024", "13", "024"}},
    {{7, 7, 7, -1, 9}, {5, -2, 5, 0, 0}, {"102", "102", "102", NULL, "4"}},
    {{-1, 3, 3, 3, 3}, {0, 4, 3, 2, 1}, {NULL, "4321", "4321", "4321", "4321"}},
    {{-1, -2, -1, -1, -1}, {0}, {NULL}},
};

static void check_members(const struct rank *self, LcalCommPtr part, const char *expected)
{
    char own = (char)('0' + self->rank);
    char members[RANKS + 1] = "";

    CHECK_OK(LcclAllGather(&own, members, 1, HCCL_DATA_TYPE_INT8, part, NULL));
    CHECK_THAT(strcmp(members, expected) == 0, "the part is %s, not %s", members, expected);
}

static void parts_go_by_colour_then_key_and_outlive_the_whole(const struct rank *self)
{
    enum { WISHES = sizeof(wishes) / sizeof(*wishes) };
    LcalCommPtr comm = rank_join(self);
    LcalCommPtr parts[WISHES];

    for (int i = 0; i < WISHES; i++)
        CHECK_OK(LcalCommSplit(comm, wishes[i].colours[self->rank], wishes[i].keys[self->rank],
                               &parts[i]));
    check_members(self, comm, "01234");
    CHECK_OK(LcclCommDestroy(comm));
    for (int i = 0; i < WISHES; i++) {
        const char *members = wishes[i].members[self->rank];
        LcalCommPtr copy;

        CHECK(!parts[i] == !members);
        if (!members)
            continue;
        CHECK_OK(LcalCommSplit(parts[i], 0, 0, &copy));
        check_members(self, parts[i], members);
        check_members(self, copy, members);
        CHECK_OK(LcclCommDestroy(copy));
        CHECK_OK(LcclCommDestroy(parts[i]));
    }
}
TEST_ON_EACH_BACKEND(split, parts_go_by_colour_then_key_and_outlive_the_whole, .size = RANKS)
