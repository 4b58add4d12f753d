#include "tuning_file.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fail.h"

static const char first_line[] = "lccl-tuning 1";
static const char byte_order_mark[] = "\xef\xbb\xbf";

/* Drops a line's comment and outer spaces, and leaves single spaces between its words. */
static void normalise(char *line)
{
    const char *from = line;
    char *to = line;

    if (strncmp(from, byte_order_mark, strlen(byte_order_mark)) == 0)
        from += strlen(byte_order_mark);
    for (; *from && *from != '#'; from++) {
        if (!isspace((unsigned char)*from))
            *to++ = *from;
        else if (to > line && to[-1] != ' ')
            *to++ = ' ';
    }
    if (to > line && to[-1] == ' ')
        to--;
    *to = '\0';
}

/* Gives what follows the keyword, if the line starts with it. */
static const char *after_keyword(const char *line, const char *keyword)
{
    size_t length = strlen(keyword);

    return strncasecmp(line, keyword, length) == 0 && line[length] == ' ' ? line + length + 1
                                                                          : NULL;
}

/* Copies the file's lines but for the rules of dropped, which may be null, and adds its heading if
 * it has none. */
static void copy_lines(const char *path, const char *shape, const char *dropped, FILE *out)
{
    FILE *in = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    bool has_version = false;
    bool has_shape = false;

    if (!in && errno != ENOENT)
        fail(EXIT_FAILURE, "cannot read %s: %s", path, strerror(errno));
    while (in && getline(&line, &capacity, in) > 0) {
        char *words = fail_on_null(strdup(line), capacity);
        const char *its_shape;

        normalise(words);
        if (*words && !has_version && strcasecmp(words, first_line) != 0)
            fail(EXIT_FAILURE,
                 "%s does not start with '%s', so it is left as it is: name another file", path,
                 first_line);
        its_shape = after_keyword(words, "shape");
        if (its_shape && strcasecmp(its_shape, shape) != 0)
            fail(EXIT_FAILURE,
                 "%s is for the shape '%s' and this job is '%s', so it is left as it is: name "
                 "another file",
                 path, its_shape, shape);
        has_version |= *words != '\0';
        has_shape |= its_shape != NULL;
        if (!dropped || !after_keyword(words, dropped))
            fprintf(out, "%s%s", line, strchr(line, '\n') ? "" : "\n");
        free(words);
    }
    free(line);
    if (in && (ferror(in) || fclose(in) != 0))
        fail(EXIT_FAILURE, "cannot read %s: %s", path, strerror(errno));
    if (!has_version)
        fprintf(out, "%s\nshape %s\n", first_line, shape);
    else if (!has_shape)
        fail(EXIT_FAILURE, "%s states no shape, so it is left as it is: name another file", path);
}

static void print_rule(FILE *out, const char *collective, struct tuning_rule rule)
{
    static const char *const units[] = {"", "K", "M", "G"};
    int unit = 0;

    for (; unit < 3 && rule.bytes && rule.bytes % 1024 == 0; unit++)
        rule.bytes /= 1024;
    fprintf(out, "%s %" PRId64 "%s %s\n", collective, rule.bytes, units[unit], rule.algorithm);
}

/* Writes a temporary file beside it. With no collective it is a rehearsal, and is thrown away. */
static void rewrite(const char *path, const char *shape, const char *collective,
                    const struct tuning_rule *rules, int count)
{
    char resolved[PATH_MAX];
    char temporary[PATH_MAX + 32];
    const char *target = realpath(path, resolved) ? resolved : path; /* keeps a symbolic link */
    struct stat old;
    bool exists = stat(target, &old) == 0;
    char *text = NULL;
    size_t length = 0;
    FILE *out;

    if (exists && !S_ISREG(old.st_mode))
        fail(EXIT_FAILURE, "%s is not a regular file", path);
    out = fail_on_null(open_memstream(&text, &length), BUFSIZ);
    copy_lines(path, shape, collective, out);
    for (int i = 0; i < count; i++)
        print_rule(out, collective, rules[i]);
    fclose(out);

    snprintf(temporary, sizeof(temporary), "%s.%d.new", target, (int)getpid());
    out = fopen(temporary, "wxe");
    if (!out)
        fail(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno));
    if (fwrite(text, 1, length, out) != length || fclose(out) != 0 ||
        (exists && chmod(temporary, old.st_mode & ACCESSPERMS) != 0) ||
        (collective ? rename(temporary, target) : unlink(temporary)) != 0) {
        int error = errno;

        unlink(temporary);
        fail(EXIT_FAILURE, "cannot write %s: %s", path, strerror(error));
    }
    free(text);
}

void tuning_file_check(const char *path, const char *shape)
{
    rewrite(path, shape, NULL, NULL, 0);
}

void tuning_file_update(const char *path, const char *shape, const char *collective,
                        const struct tuning_rule *rules, int count)
{
    rewrite(path, shape, collective, rules, count);
}
