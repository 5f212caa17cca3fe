    // The last thread to get here ends the tick. If the driver dropped any, the tick never ends.
    if atomicAdd(&status.finished, 1u) + 1 == wg_count {
        atomicStore(&status.finished, 0u);
        status.progress++;
    }
