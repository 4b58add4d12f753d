#include "output.h"

#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

static json_t *report;
static bool shows_json;

void output_open(bool json)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stdout, NULL, json ? _IOFBF : _IOLBF, 0); /* a long command shows its progress */
    report = json_object();
    shows_json = json;
}

int output_close(bool complete)
{
    if (shows_json && complete) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        putchar('\n');
    }
    json_decref(report);
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_system(LCAL_ERROR_INTERNAL, "cannot write the output");
    return 0;
}

void output_text(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!shows_json)
        vprintf(format, arguments);
    va_end(arguments);
}

void output_set(const char *key, json_t *value)
{
    json_object_set_new(report, key, value);
}

json_t *output_list(const char *key)
{
    output_set(key, json_array());
    return json_object_get(report, key);
}

char *output_make_printable(char *text)
{
    for (char *next = text; *next;) {
        wchar_t character;
        int length = mbtowc(&character, next, strlen(next));

        if (length > 0 && iswprint(character))
            next += length;
        else
            *next++ = '?';
    }
    return text;
}

struct printable output_printable(const char *text)
{
    struct printable copy;

    snprintf(copy.text, sizeof(copy.text), "%s", text);
    output_make_printable(copy.text);
    return copy;
}
