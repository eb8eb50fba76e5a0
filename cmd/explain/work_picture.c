/* The plan and the measured trace as timelines. */
#include "cmd/explain/pictures.h"
#include "cmd/explain/timeline.h"
#include "compiler/search/scheduler/selection.h"

#include <string.h>

enum { PAGE_WIDTH = 1050, LONGEST_TIME = INT32_MAX };

static bool is_within(double number, double limit) {
    return number >= 0 && number < limit;
}

/* The event's arguments, if it is a slice that can be drawn. */
static json_t *slice_arguments(const json_t *event) {
    json_t *arguments = json_object_get(event, "args");
    bool drawable = !strcmp(member_string(event, "ph"), "X") &&
                    is_within(member_number(arguments, "sm"), TIMELINE_MOST_SMS) &&
                    is_within(member_number(event, "ts"), LONGEST_TIME) &&
                    is_within(member_number(event, "dur"), LONGEST_TIME);
    return drawable ? arguments : NULL;
}

static Timeline measured_timeline(const json_t *events, Arena *arena) {
    Timeline timeline = {.unit = "microseconds"};
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        json_t *arguments = slice_arguments(event);
        if (!arguments)
            continue;
        double length = member_number(event, "dur");
        LIST_PUSH(
            arena, timeline.bars,
            (Bar){(int)member_number(arguments, "sm"), member_string(arguments, "lane"),
                  member_string(event, "name"),
                  arena_format(arena, "%.2f us, %s", length, members_words(arguments, "sm", arena)),
                  member_number(event, "ts"), length});
    }
    return timeline;
}

static int count_busy_sms(const Timeline *timeline) {
    bool busy[TIMELINE_MOST_SMS] = {0};
    int count = 0;
    for (size_t i = 0; i < timeline->bars.count; i++) {
        count += !busy[timeline->bars.items[i].sm];
        busy[timeline->bars.items[i].sm] = true;
    }
    return count;
}

/* The artifact's plan, made again from its inputs: for `sms` if those are fewer than it had, and
 * not 0. NULL if this dfc does not come to the same plan. */
static const Selection *plan_again(const json_t *artifact, int sms, Arena *arena) {
    const json_t *scheduler = json_object_get(artifact, "scheduler");
    const char *fingerprint = member_string(json_object_get(artifact, "plan"), "fingerprint");
    JsonFile silent = {&(SourceFile){.path = ""}, &(Diagnostics){.arena = arena}};
    Problem *problem = ARENA_NEW(arena, Problem);
    if (!problem_read(problem, json_object_get(scheduler, "inputs"), &silent))
        return NULL;
    problem->candidate = member_string(scheduler, "selected");
    const Selection *selection = select_schedule(problem, arena);
    if (!selection->selected || strcmp(selection->fingerprint, fingerprint) != 0)
        return NULL;
    if (sms >= selection->selected->choices.cluster && sms < selection->selected->sms) {
        problem->most_sms = sms;
        selection = select_schedule(problem, arena);
    }
    return selection->selected && selection->selected->sms <= TIMELINE_MOST_SMS ? selection : NULL;
}

/* The CTAs go round-robin to the SMs, and each gets a stripe of its SM's row. */
static Timeline planned_timeline(const Selection *selection, Arena *arena) {
    Timeline timeline = {.unit = "modelled microseconds"};
    if (!selection)
        return timeline;
    const Problem *problem = selection->problem;
    if ((int64_t)problem->chunks.count < problem->tiles)
        timeline.unit =
            arena_format(arena, "%s, for a sample of %zu of the %lld task tiles", timeline.unit,
                         problem->chunks.count, (long long)problem->tiles);
    IntervalList intervals = selection_intervals(selection, arena);
    for (size_t i = 0; i < intervals.count; i++) {
        const Interval *interval = &intervals.items[i];
        int cta = (int)interval->cta, sms = selection->selected->sms;
        const char *tile = arena_format(arena, "tile %u", interval->tile);
        const char *note =
            interval->parts ? arena_format(arena, "%u parts of %s", interval->parts, tile)
            : interval->stage
                ? arena_format(arena, "piece %u of stage %u", interval->first, interval->stage - 1)
                : arena_format(arena, "chunks %u to %u", interval->first, interval->end);
        LIST_PUSH(arena, timeline.bars,
                  (Bar){cta % sms, arena_format(arena, "%d", cta / sms),
                        interval->parts ? "merge" : tile, note, interval->start_us,
                        interval->end_us - interval->start_us});
    }
    return timeline;
}

void draw_timelines(Document *document, const Subject *subject) {
    static const char *const captions[] = {
        "The plan for the workload: each SM's pieces, coloured by task tile, and its merges.",
        "The trace: each SM has a stripe for each lane, and an inner range covers an outer one."};
    Arena *arena = document->arena;
    Timeline measured = measured_timeline(json_object_get(subject->trace, "traceEvents"), arena);
    const Selection *selection = plan_again(subject->artifact, count_busy_sms(&measured), arena);
    const Timeline timelines[] = {planned_timeline(selection, arena), measured};
    int sms = 0, count = 0;
    for (size_t i = 0; i < COUNT_OF(timelines); i++) {
        count += timelines[i].bars.count != 0;
        for (size_t k = 0; k < timelines[i].bars.count; k++)
            sms = timelines[i].bars.items[k].sm < sms ? sms : timelines[i].bars.items[k].sm + 1;
    }
    for (size_t i = 0; i < COUNT_OF(timelines); i++)
        if (timelines[i].bars.count)
            document_picture(document,
                             timeline_draw(&timelines[i], sms, (double)PAGE_WIDTH / count, arena),
                             captions[i]);
}
