#include "compiler/search/scheduler/stage_plan.h"

#include "compiler/search/sketch.h"

#include <math.h>

enum {
    ROUND_WAVES = 16, /* a stage of a full round gives each CTA so many pieces */
    MOST_SLOTS = 4096,
    MOST_WORKSPACE_BYTES = 32 << 20, /* unless one slot is larger */
};

static const StageWay *way_of(const Problem *problem, const WorkCandidate *candidate) {
    return &problem->ways[candidate->choices.transport != TRANSPORT_GLOBAL];
}

static int count_slots(const StageWay *way, int ctas) {
    double fewest = INT32_MAX;
    for (size_t i = 0; i < way->stages.count; i++)
        fewest = fmin(fewest, way->stages.items[i].pieces);
    double room = floor((double)MOST_WORKSPACE_BYTES / greatest(way->slot_bytes, 1));
    return (int)fmax(fmin(fmin(ceil(ROUND_WAVES * ctas / fewest), room), MOST_SLOTS), 1);
}

static WorkCandidate stage_candidate(const Problem *problem, Transport transport, int cluster,
                                     Arena *arena) {
    WorkCandidate candidate = {
        arena_format(arena, "%s.%s.%s", plan_names[PLAN_DEVICE], policy_names[POLICY_STAGE_GRAPH],
                     transport_names[transport]),
        {PLAN_DEVICE, POLICY_STAGE_GRAPH, REDUCE_NONE, ORDER_TASK, .cluster = cluster,
         .transport = (int)transport, .scratch_slots = WISH_FALSE},
        topology_objection(problem, cluster, arena),
        .rules = {POLICY_STAGE_GRAPH, REDUCE_NONE, .cluster = (uint32_t)cluster}};
    const StageWay *way = way_of(problem, &candidate);
    if (cluster > 1)
        candidate.id = arena_format(arena, "%s.c%d", candidate.id, cluster);
    candidate.rejection = candidate.rejection ? candidate.rejection : way->obstacle;
    if (problem->pins.policy && problem->pins.policy != POLICY_STAGE_GRAPH)
        candidate.rejection = "the schedule pins another policy";
    if (candidate.rejection)
        return candidate;
    count_ctas(&candidate, problem, way->ctas_per_sm);
    candidate.slots =
        transport == TRANSPORT_GLOBAL ? count_slots(way, candidate.ctas) : candidate.ctas / cluster;
    return candidate;
}

WorkCandidateList list_stage_candidates(const Problem *problem, Arena *arena) {
    const Choices *pins = &problem->pins;
    WorkCandidateList list = {0};
    if (pins->transport != TRANSPORT_CLUSTER)
        LIST_PUSH(arena, list,
                  stage_candidate(problem, TRANSPORT_GLOBAL, greatest(pins->cluster, 1), arena));
    /* A cluster of one keeps all in its own shared memory, which is not what a pin asks for. */
    int first = pins->cluster ? pins->cluster : pins->transport == TRANSPORT_CLUSTER ? 2 : 1;
    int last = pins->cluster ? pins->cluster : LARGEST_PORTABLE_CLUSTER;
    for (int cluster = first; cluster <= last && pins->transport != TRANSPORT_GLOBAL; cluster *= 2)
        LIST_PUSH(arena, list, stage_candidate(problem, TRANSPORT_CLUSTER, cluster, arena));
    return list;
}

PlanTime evaluate_stages(WorkCandidate *candidate, const Problem *problem, Arena *arena) {
    StagePlan plan = {problem->model,
                      way_of(problem, candidate),
                      .by_counter = candidate->choices.transport == TRANSPORT_GLOBAL,
                      .ragged = problem->ragged,
                      .sms = candidate->sms,
                      .ctas = candidate->ctas,
                      .cluster = candidate->choices.cluster,
                      .slots = candidate->slots};
    return simulate_stages(&plan, &candidate->intervals, arena);
}
