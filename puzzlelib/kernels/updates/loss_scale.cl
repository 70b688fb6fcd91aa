// The state of dynamic loss scaling: float32 numbers at these places, which loss_scale.py has too.

enum { SCALE, OVERFLOWED, CLEAN_STEPS, UNSETTLED_SKIPS, ALL_SKIPS };
