    // A thread's bookmark counts only while this kernel is paused: all kernels share the scratch.
    wg_bookmark = 0;
    if paused != 0 {
        wg_bookmark = scratch[wg_thread];
    }
    if wg_bookmark != wg_ended && !wg_lower_thread_faulted(wg_thread) {
        wg_place = i32(wg_bookmark & 0xffff);
        wg_bookmark = wg_ended;
        $function(i32(wg_thread));
    } else {
        wg_bookmark = wg_ended;
    }
    var flags = 0u;
    if wg_faulted(wg_thread) {
        wg_bookmark = wg_ended;
        flags = wg_any_faulted;
    } else if wg_bookmark != wg_ended {
        flags = wg_any_paused;
    }
    scratch[wg_thread] = wg_bookmark;

    // The last thread to get here reports for all.
    let seen = wg_count_in(wg_thread, flags);
    if (seen & ~wg_flags) == wg_count {
        wg_end_dispatch(seen);
    }
