    // The last thread to get here ends the tick. If the driver dropped any, the tick never ends.
    if wg_count_in(wg_thread, 0u) == wg_count {
        atomicStore(&status.finished, 0u);
        status.progress++;
    }
