#include "control/mismatch.h"

#include <string.h>

enum { WORDS_BYTES = 128 };

static bool answer_of(const struct mismatch_query *query, int rank, uint64_t *key,
                      char words[WORDS_BYTES])
{
    struct text text = text_over(words, WORDS_BYTES);

    return query->answer(query->context, rank, key, &text);
}

bool mismatch_describe(const struct mismatch_query *query)
{
    uint64_t keys[MAX_RANKS] = {0};
    bool known[MAX_RANKS] = {false};
    bool agrees[MAX_RANKS];
    char words[WORDS_BYTES];
    char buffer[ERROR_TEXT_BYTES];
    struct text text = text_over(buffer, sizeof(buffer));
    int usual = 0;
    int most = 0;
    int odd_one = -1;

    for (int rank = 0; rank < query->size; rank++)
        known[rank] = answer_of(query, rank, &keys[rank], words);
    for (int rank = 0; rank < query->size && 2 * most < query->size; rank++) {
        int votes = 0;

        for (int other = rank; known[rank] && other < query->size; other++)
            votes += known[other] && keys[other] == keys[rank];
        usual = votes > most ? rank : usual;
        most = MAX(most, votes);
    }
    for (int rank = query->size - 1; rank >= 0; rank--) {
        agrees[rank] = known[rank] && keys[rank] == keys[usual];
        odd_one = known[rank] && !agrees[rank] ? rank : odd_one;
    }
    if (odd_one < 0)
        return false;

    answer_of(query, odd_one, &keys[odd_one], words);
    text_add(&text, "%s %s %s, but ", member_name(&query->members[odd_one], odd_one).text,
             query->verb, words);
    text_add_ranks(&text, agrees, query->size);
    answer_of(query, usual, &keys[usual], words);
    bool says_have = most > 1 && strcmp(query->verb, "has") == 0;
    error_format("%s %s %s", buffer, says_have ? "have" : query->verb, words);
    return true;
}
