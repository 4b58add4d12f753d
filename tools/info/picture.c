/* Boxes and ranks flow like words in a paragraph, so the ring is read like one too, and no line
 * has to cross the picture. */
#include "picture.h"

#include <string.h>

#include "levels.h"
#include "output.h"

/* In pixels. */
enum {
    WIDEST = 1280,
    NARROWEST = 640,
    MARGIN = 16,
    PADDING = 8, /* inside a box, and between boxes */
    LINE = 18,   /* of text */
    LETTER = 7,  /* at least the average width of a letter of text */
    RANK_WIDTH = 32,
    RANK_HEIGHT = 22,
    ARROW = 14,
    HEAD = 6,
};

enum { RANKS_IN_A_ROW = 16 };

/* The lines' colours stay apart for the colour-blind, and the farther a link goes the thicker. */
static const struct style {
    const char *fill;
    const char *line;
    double thickness;
} styles[LEVEL_COUNT] = {
    {"#ffffff", "#444444", 1},   {"#e2f3ec", "#009e73", 1.5}, {"#e0edf8", "#0072b2", 2},
    {"#fcf1d9", "#e69f00", 2.5}, {"#f2f2f2", "#cc79a7", 3},   {"#ffffff", "#b22200", 3.5},
};

struct point {
    int x;
    int y;
};

struct picture {
    const struct job *job;
    FILE *file;
    struct point ranks[MAX_RANKS]; /* by virtual rank: the top left corner */
};

static void write_text(FILE *file, struct point at, const char *attributes, const char *text)
{
    struct printable printable = output_printable(text);

    fprintf(file, "<text x='%d' y='%d'%s>", at.x, at.y, attributes);
    for (const char *letter = printable.text; *letter; letter++)
        fprintf(file, strchr("<>&", *letter) ? "&#%d;" : "%c", *letter);
    fprintf(file, "</text>\n");
}

static void write_box(FILE *file, struct point at, struct point size, int level)
{
    fprintf(file, "<rect x='%d' y='%d' width='%d' height='%d' rx='4' fill='%s' stroke='%s'/>\n",
            at.x, at.y, size.x, size.y, styles[level].fill,
            level == LEVEL_RANK ? "#444444" : "#aaaaaa");
}

static void write_arrow(FILE *file, struct point from, int length, int level)
{
    const struct style *style = &styles[level];

    fprintf(file, "<path d='M%d %dh%d' stroke='%s' stroke-width='%g'/>", from.x, from.y,
            length - HEAD, style->line, style->thickness);
    fprintf(file, "<path d='M%d %dl-%d -%gv%gz' fill='%s'/>\n", from.x + length, from.y, HEAD,
            style->thickness + 2, 2 * (style->thickness + 2), style->line);
}

/* ---- Boxes ---- */

/* Virtual ranks that make up a unit of `level`, with the room that they may take. */
struct unit {
    int level;
    int first;
    int end;
    int room;
};

static struct unit unit_at(const struct layout *layout, int level, int vrank, int room)
{
    const int *first = &layout->levels[level].first[layout->levels[level].unit_of[vrank]];

    return (struct unit){level, first[0], first[1], room};
}

/* Units that hold the same ranks share a box. Leaves `unit` at the innermost of them. */
static void name_box(const struct job *job, struct unit *unit, struct text *label)
{
    for (;; unit->level--) {
        if (levels_know(job, unit->level, unit->first))
            text_add(label, "%s%s %d", label->length ? ", " : "", levels_name(job, unit->level),
                     levels_number(job, unit->level, unit->first));
        if (unit->level == LEVEL_RANK + 1 ||
            unit_at(&job->layout, unit->level - 1, unit->first, 0).end != unit->end)
            return;
    }
}

static struct point place_unit(struct picture *picture, struct unit unit, const struct point *at);

/* These return the size, and draw only if told where. */
static struct point place_parts(struct picture *picture, struct unit unit, const struct point *at)
{
    struct point size = {0};
    struct point next = {0};

    for (int vrank = unit.first, in_row = 0; vrank < unit.end; in_row++) {
        struct unit part = unit_at(&picture->job->layout, unit.level - 1, vrank, unit.room);
        struct point needs = place_unit(picture, part, NULL);
        bool is_rank = needs.y == RANK_HEIGHT;

        if (in_row && (next.x + needs.x > unit.room || (is_rank && in_row == RANKS_IN_A_ROW))) {
            next = (struct point){0, size.y + PADDING};
            in_row = 0;
        }
        if (at)
            place_unit(picture, part, &(struct point){at->x + next.x, at->y + next.y});
        size = (struct point){MAX(size.x, next.x + needs.x), MAX(size.y, next.y + needs.y)};
        next.x += needs.x + (is_rank ? 0 : PADDING);
        vrank = part.end;
    }
    return size;
}

static struct point place_unit(struct picture *picture, struct unit unit, const struct point *at)
{
    char buffer[128];
    struct text label = text_over(buffer, sizeof(buffer));
    int outermost = unit.level;

    if (unit.level == LEVEL_RANK) {
        if (at)
            picture->ranks[unit.first] = *at;
        return (struct point){RANK_WIDTH + ARROW, RANK_HEIGHT};
    }
    name_box(picture->job, &unit, &label);
    if (!label.length)
        return place_parts(picture, unit, at);
    unit.room -= 2 * PADDING;

    struct point inside = place_parts(picture, unit, NULL);
    struct point size = {MAX(inside.x, (int)label.length * LETTER) + 2 * PADDING,
                         inside.y + LINE + 3 * PADDING / 2};
    if (at) {
        write_box(picture->file, *at, size, outermost);
        write_text(picture->file, (struct point){at->x + PADDING, at->y + LINE - 3}, "", buffer);
        place_parts(picture, unit, &(struct point){at->x + PADDING, at->y + LINE + PADDING / 2});
    }
    return size;
}

/* ---- The whole picture ---- */

static void write_ranks(const struct picture *picture)
{
    const struct layout *layout = &picture->job->layout;

    for (int vrank = 0; vrank < layout->size; vrank++) {
        const struct point *at = &picture->ranks[vrank];
        bool beside = vrank + 1 < layout->size && at[1].y == at->y;
        char number[16];

        snprintf(number, sizeof(number), "%d", layout->rank_at[vrank]);
        write_box(picture->file, *at, (struct point){RANK_WIDTH, RANK_HEIGHT}, LEVEL_RANK);
        write_text(picture->file, (struct point){at->x + RANK_WIDTH / 2, at->y + RANK_HEIGHT - 7},
                   " text-anchor='middle' font-size='11'", number);
        if (layout->size > 1)
            write_arrow(picture->file, (struct point){at->x + RANK_WIDTH, at->y + RANK_HEIGHT / 2},
                        beside ? at[1].x - at->x - RANK_WIDTH : ARROW,
                        levels_of_hop(picture->job, vrank));
    }
}

static void write_legend(const struct picture *picture, const int *hops, int y)
{
    write_text(picture->file, (struct point){MARGIN, y}, "",
               "The ring visits the ranks in reading order, and returns to the first.");
    for (int level = LEVEL_RANK + 1; level < LEVEL_COUNT; level++) {
        char text[128];

        if (!hops[level])
            continue;
        y += LINE;
        snprintf(text, sizeof(text), "%s: %d hop%s", levels_link_name(picture->job, level).text,
                 hops[level], output_plural(hops[level]));
        write_arrow(picture->file, (struct point){MARGIN, y - 4}, 2 * ARROW, level);
        write_text(picture->file, (struct point){MARGIN + 2 * ARROW + PADDING, y}, "", text);
    }
}

static void write_picture(struct picture *picture)
{
    const struct job *job = picture->job;
    struct unit whole = {LEVEL_JOB, 0, job->layout.size, WIDEST - 2 * MARGIN};
    struct point origin = {MARGIN, MARGIN + 2 * LINE + PADDING};
    struct point size = place_parts(picture, whole, NULL);
    char setting[OPTION_TEXT_BYTES + 16];
    int letters = snprintf(setting, sizeof(setting), "Topology: %s", job->options.topology);
    int hops[LEVEL_COUNT] = {0};
    int kinds = 0;

    for (int vrank = 0; vrank < job->layout.size; vrank++)
        kinds += !hops[levels_of_hop(job, vrank)]++;
    int legend = origin.y + size.y + LINE + PADDING;
    int width = CLAMP(MAX(size.x, letters * LETTER) + 2 * MARGIN, NARROWEST, WIDEST);
    int height = legend + kinds * LINE + MARGIN;

    fprintf(picture->file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='12'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            width, height, width, height);
    write_text(picture->file, (struct point){MARGIN, MARGIN + LINE - 4},
               " font-size='16' font-weight='bold'", job_title(job).text);
    write_text(picture->file, (struct point){MARGIN, MARGIN + 2 * LINE - 2}, "", setting);
    place_parts(picture, whole, &origin);
    write_ranks(picture);
    write_legend(picture, hops, legend);
    fprintf(picture->file, "</svg>\n");
}

int picture_write(const struct job *job, const char *path)
{
    struct picture picture = {job, fopen(path, "we")};

    if (!picture.file)
        return error_system(LCAL_ERROR_PARA_CHECK_FAIL, "cannot create '%.200s'", path);
    write_picture(&picture);
    bool failed = ferror(picture.file);
    if (fclose(picture.file) != 0 || failed)
        return error_system(LCAL_ERROR_INTERNAL, "cannot write '%.200s'", path);
    return 0;
}
