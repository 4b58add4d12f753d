/* The selector chooses a call's algorithm: LCCL_ALGO first, then the tuning file, then the cost
 * model. */
#ifndef COLLECTIVES_SELECT_SELECTOR_H
#define COLLECTIVES_SELECT_SELECTOR_H

#include "base/options.h"
#include "collectives/call.h"
#include "collectives/select/tuning.h"

struct selector {
    bool deterministic;
    LcalCompression compression; /* for the calls that are submitted from now on */
    uint32_t link_mbits;         /* of the slowest host's network link; 0 if unknown */
    const struct algorithm *forced[COLLECTIVE_COUNT];
    struct tuning tuning;
    bool is_tuned; /* that fits this job; if not, it may still fit a part of a split */
    struct machine machine;
    char shape[SHAPE_BYTES];
};

/* Reads the settings, which needs no peer. */
int selector_configure(struct selector *selector, const struct options *options);
int selector_force(struct selector *selector, const char *setting);

/* Refuses a compression that the other settings rule out. */
int selector_set_compression(struct selector *selector, LcalCompression compression);

/* Equal for values of LCCL_ALGO that say the same. */
uint64_t selector_fingerprint(const struct selector *selector);

/* Tells it the job. False if the tuning file was made for another shape, and is set aside. */
bool selector_fit(struct selector *selector, const struct layout *layout,
                  const struct transport_shape *shape, double crowding);

/* Whether the algorithm can run the collective under these settings. */
bool selector_allows(const struct selector *selector, const struct algorithm *algorithm,
                     enum collective collective);

/* A reduction is submitted with the communicator's compression, on which all ranks must agree. The
 * first of these says why that does not apply to it, or gives null; the second then clears it. */
const char *selector_why_exact(const struct selector *selector, const struct call *call);
struct call selector_apply_compression(const struct selector *selector, struct call call);

/* For an FP32 sum, or a call that only moves data. `bytes` is the size of the larger buffer. */
const struct algorithm *selector_choose(const struct selector *selector, enum collective collective,
                                        uint64_t bytes);

/* For a call that widens: one whose plans neither forward data nor fold it in stages. */
const struct algorithm *selector_choose_direct(const struct selector *selector,
                                               enum collective collective, uint64_t bytes);

/* For any call, whose compression has been applied. */
const struct algorithm *selector_choose_for_call(const struct selector *selector,
                                                 const struct call *call);

#endif
