    if wg_leads {
        wg_verdict = wg_admit(wg_first);
    }
    if workgroupUniformLoad(&wg_verdict) == wg_kept_out {
        return;
    }
    $function(i32(wg_thread));
    let fault = wg_first_fault(wg_thread);
    if wg_leads && !wg_reported(fault.z, wg_thread) && wg_closes_tick {
        if wg_count_workgroup(0u) == wg_count / wg_group_size {
            wg_close_tick();
        }
    }
