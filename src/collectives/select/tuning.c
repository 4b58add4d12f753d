#include "collectives/select/tuning.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/hash.h"
#include "base/text.h"

#define REFUSE(...) error_set(LCAL_ERROR_PARA_CHECK_FAIL, __VA_ARGS__)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { FORMAT_VERSION = 1, MAX_FILE_BYTES = 64 * 1024, MAX_WORDS = 8 };

struct line {
    int count;
    char *words[MAX_WORDS];
};

/* Like strsep, for lines that end in LF, CR or both. */
static char *take_line(char **text)
{
    char *line = *text;
    char *end = line + strcspn(line, "\r\n");

    *text = *end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : NULL;
    *end = '\0';
    return line;
}

static struct line split_words(char *text)
{
    static const char spaces[] = " \t\v\f";
    struct line line = {0};
    char *rest;

    text[strcspn(text, "#")] = '\0';
    for (char *word = strtok_r(text, spaces, &rest); word && line.count < MAX_WORDS;
         word = strtok_r(NULL, spaces, &rest))
        line.words[line.count++] = word;
    return line;
}

static int read_version(const struct line *line)
{
    long long version;

    if (line->count != 2 || strcasecmp(line->words[0], "lccl-tuning") != 0 ||
        !text_to_integer(line->words[1], 1, INT32_MAX, &version))
        return REFUSE("a tuning file starts with 'lccl-tuning %d'", FORMAT_VERSION);
    if (version > FORMAT_VERSION)
        return REFUSE("format %lld needs a newer LCCL; this one reads format %d", version,
                      FORMAT_VERSION);
    return 0;
}

static int read_shape(const struct line *line, struct tuning *tuning)
{
    struct text shape = text_over(tuning->shape, sizeof(tuning->shape));

    if (line->count < 2 || strcasecmp(line->words[0], "shape") != 0)
        return REFUSE("the job's shape must come before the rules, as in 'shape ranks=8 ...'");
    for (int i = 1; i < line->count; i++)
        text_add(&shape, "%s%s", i > 1 ? " " : "", line->words[i]);
    for (char *letter = tuning->shape; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return 0;
}

static int read_size(const char *word, uint64_t *bytes)
{
    if (text_to_size(word, bytes))
        return 0;
    return REFUSE("'%.40s' is not a size; write whole bytes, with K, M or G if you like", word);
}

static int insert_rule(struct tuning_rules *rules, struct tuning_rule rule, const struct line *line)
{
    int index = 0;

    while (index < rules->count && rules->at[index].from_bytes < rule.from_bytes)
        index++;
    if (index < rules->count && rules->at[index].from_bytes == rule.from_bytes)
        return REFUSE("%s already has a rule for %s; remove one", line->words[0], line->words[1]);
    if (rules->count == MAX_TUNING_RULES)
        return REFUSE("%s has more than %d rules", line->words[0], MAX_TUNING_RULES);
    memmove(rules->at + index + 1, rules->at + index, (rules->count++ - index) * sizeof(rule));
    rules->at[index] = rule;
    return 0;
}

static int read_rule(const struct line *line, struct tuning *tuning)
{
    enum collective collective;
    struct tuning_rule rule;

    if (line->count != 3)
        return REFUSE("a rule has three words, as in 'allreduce 4K mesh'");
    TRY(collective_parse(line->words[0], &collective));
    TRY(read_size(line->words[1], &rule.from_bytes));
    TRY(algorithm_parse(line->words[2], collective, &rule.algorithm));
    return insert_rule(&tuning->rules[collective], rule, line);
}

static int read_lines(char *text, const char *path, struct tuning *tuning)
{
    int statements = 0;

    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    for (int number = 1; text; number++) {
        struct line line = split_words(take_line(&text));
        int code = 0;

        if (line.count && ++statements == 1)
            code = read_version(&line);
        else if (line.count)
            code = statements == 2 ? read_shape(&line, tuning) : read_rule(&line, tuning);
        if (code)
            return REFUSE("LCCL_TUNING_FILE '%.200s', line %d: %s", path, number, error_text());
    }
    if (statements < 2)
        return REFUSE("LCCL_TUNING_FILE '%.200s' lacks its %s line; write it with --write-tuning",
                      path, statements ? "shape" : "'lccl-tuning 1'");
    return 0;
}

int tuning_read(FILE *file, const char *path, struct tuning *tuning)
{
    char *text = calloc(1, MAX_FILE_BYTES + 2);
    int code;

    *tuning = (struct tuning){0};
    if (!text)
        return error_no_memory("the tuning file");
    size_t length = fread(text, 1, MAX_FILE_BYTES + 1, file);
    if (ferror(file))
        code =
            error_system(LCAL_ERROR_PARA_CHECK_FAIL, "cannot read LCCL_TUNING_FILE '%.200s'", path);
    else if (length > MAX_FILE_BYTES)
        code = REFUSE("LCCL_TUNING_FILE '%.200s' is over the limit of 64 KiB", path);
    else if (strlen(text) < length)
        code = REFUSE("LCCL_TUNING_FILE '%.200s' is not UTF-8 text; save it as such", path);
    else
        code = read_lines(text, path, tuning);
    free(text);
    return code;
}

int tuning_load(const char *path, struct tuning *tuning)
{
    *tuning = (struct tuning){0};
    if (!*path)
        return 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return error_system(LCAL_ERROR_PARA_CHECK_FAIL, "cannot open LCCL_TUNING_FILE '%.200s'",
                            path);
    int code = tuning_read(file, path, tuning);
    fclose(file);
    return code;
}

const struct algorithm *tuning_find(const struct tuning *tuning, enum collective collective,
                                    uint64_t bytes)
{
    const struct tuning_rules *rules = &tuning->rules[collective];
    const struct algorithm *found = NULL;

    for (int i = 0; i < rules->count && rules->at[i].from_bytes <= bytes; i++)
        found = rules->at[i].algorithm;
    return found;
}

uint64_t tuning_fingerprint(const struct tuning *tuning)
{
    uint64_t hash = hash_add_text(0, tuning->shape);

    for (int collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        const struct tuning_rules *rules = &tuning->rules[collective];

        for (const struct tuning_rule *rule = rules->at; rule < rules->at + rules->count; rule++)
            hash = hash_add_text(hash_add(hash_add(hash, collective), rule->from_bytes),
                                 rule->algorithm ? rule->algorithm->name : "");
    }
    return *tuning->shape ? hash : 0;
}
