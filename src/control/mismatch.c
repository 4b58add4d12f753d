#include "control/mismatch.h"

enum { WORDS_BYTES = 128 };

static bool answer_of(const struct mismatch_query *poll, int rank, uint64_t *key,
                      char words[WORDS_BYTES])
{
    struct text text = text_over(words, WORDS_BYTES);

    return poll->answer(poll->context, rank, key, &text);
}

bool mismatch_describe(const struct mismatch_query *poll)
{
    uint64_t keys[MAX_RANKS] = {0};
    bool known[MAX_RANKS] = {false};
    bool agrees[MAX_RANKS];
    char words[WORDS_BYTES];
    char buffer[ERROR_TEXT_BYTES];
    struct text text = text_over(buffer, sizeof(buffer));
    int usual = 0;
    int most = 0;
    int dissenter = -1;

    for (int rank = 0; rank < poll->size; rank++)
        known[rank] = answer_of(poll, rank, &keys[rank], words);
    for (int rank = 0; rank < poll->size && 2 * most < poll->size; rank++) {
        int votes = 0;

        for (int other = rank; known[rank] && other < poll->size; other++)
            votes += known[other] && keys[other] == keys[rank];
        usual = votes > most ? rank : usual;
        most = MAX(most, votes);
    }
    for (int rank = poll->size - 1; rank >= 0; rank--) {
        agrees[rank] = known[rank] && keys[rank] == keys[usual];
        dissenter = known[rank] && !agrees[rank] ? rank : dissenter;
    }
    if (dissenter < 0)
        return false;

    answer_of(poll, dissenter, &keys[dissenter], words);
    text_add(&text, "%s %s %s, but ", member_name(&poll->members[dissenter], dissenter).text,
             poll->verb, words);
    text_add_ranks(&text, agrees, poll->size);
    answer_of(poll, usual, &keys[usual], words);
    error_format("%s %s %s", buffer, poll->verb, words);
    return true;
}
