#include "compiler/cost/ranking.h"

#include "compiler/cost/constants.h"

#include <math.h>

enum {
    INTEGER_LANES = 64,       /* of an SM */
    KEY_INSTRUCTIONS = 6,     /* to load a number and make its key */
    SCAN_INSTRUCTIONS = 16,   /* for each element of a scan, and what is done with its result */
    WEIGHT_INSTRUCTIONS = 24, /* to make a weight, turn it to fixed point and count its halves */
    PASS_EXCHANGES = 4,       /* to clear, count, scan and sum the bins */
    /* A pass that the SMs share also plans, stores and merges its parts, and scans the sum. */
    SHARED_PASS_LAUNCHES = 5,
    /* Of an SM, for a list that has a CTA to itself, however short it is. */
    RAGGED_ROW_CYCLES = 256,
};

double sort_instructions(int kept, Type type) {
    double digits = log2(kept), steps = digits * (digits + 1) / 2 + digits + 1;
    return steps * (type == TYPE_I32 ? 2 : 5);
}

double histogram_instructions(double keys, double bins) {
    return 6 * keys + 4 * bins;
}

/* Of all keys, spread evenly over the SMs. */
static double spread_us(RankedVolume volume, double each_key) {
    return cycles_us(volume.model,
                     volume.rows * volume.length * each_key / INTEGER_LANES / volume.sms);
}

/* With a CTA for each row. `padding` counts as further keys. */
static double by_rows_us(RankedVolume volume, double each_key, double padding) {
    volume.length += padding;
    return fmax(spread_us(volume, each_key),
                cycles_us(volume.model, (volume.longest + padding) * each_key / INTEGER_LANES));
}

double sort_us(RankedVolume volume, int kept, Type type) {
    return by_rows_us(volume, KEY_INSTRUCTIONS + sort_instructions(kept, type),
                      fmax(kept - volume.length, 0));
}

static double pass_us(RankedVolume volume, int bins, bool is_shared) {
    double each_key =
        KEY_INSTRUCTIONS + histogram_instructions(1, 0) + (volume.weighs ? WEIGHT_INSTRUCTIONS : 0);
    double padding = (histogram_instructions(0, bins) + SCAN_INSTRUCTIONS * bins) / each_key;
    return is_shared ? SHARED_PASS_LAUNCHES * volume.model->launch_us + spread_us(volume, each_key)
                     : by_rows_us(volume, each_key, padding) +
                           cycles_us(volume.model, PASS_EXCHANGES * volume.model->exchange_cycles);
}

bool is_shared_pass(RankedVolume volume, int bins) {
    return pass_us(volume, bins, true) < pass_us(volume, bins, false) &&
           volume.longest > volume.rows * volume.length / volume.sms;
}

double histogram_us(RankedVolume volume, int bins) {
    return pass_us(volume, bins, is_shared_pass(volume, bins));
}

double maxima_us(RankedVolume volume) {
    return volume.model->launch_us + spread_us(volume, KEY_INSTRUCTIONS);
}

double listing_us(RankedVolume volume) {
    return volume.model->launch_us + by_rows_us(volume, SCAN_INSTRUCTIONS, 0) +
           cycles_us(volume.model, volume.rows * RAGGED_ROW_CYCLES / volume.sms);
}
