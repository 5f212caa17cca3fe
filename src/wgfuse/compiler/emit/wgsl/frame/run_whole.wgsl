    $function(i32(wg_thread));
    if wg_faulted(wg_thread) {
        return;
    }
