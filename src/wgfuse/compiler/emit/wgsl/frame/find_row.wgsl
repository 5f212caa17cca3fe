    // While this kernel is paused, a runner may permute these words, to pack the rows still at work.
    var wg_row = wg_thread;
    if paused != 0 {
        wg_row = scratch[wg_count + wg_thread];
    } else {
        scratch[wg_count + wg_thread] = wg_thread;
    }
