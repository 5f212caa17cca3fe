    // The last thread to get here ends the tick.
    if wg_count_in(wg_thread, 0u) == wg_count {
        wg_close_tick();
    }
