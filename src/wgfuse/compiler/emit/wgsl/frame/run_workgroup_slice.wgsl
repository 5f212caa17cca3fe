    if wg_leads {
        wg_verdict = wg_place_for(wg_first);
    }
    let place = workgroupUniformLoad(&wg_verdict);
    if place >= 0 {
        wg_place = place & 0xffff;
        wg_bookmark = wg_ended;
        if place > 0xffff {
            wg_clock = i32(scratch[wg_count + wg_thread]);
        }
        $function(i32(wg_thread));
        wg_note_slice(wg_first, wg_thread);
    }
    if wg_leads && place != wg_kept_out {
        wg_end_workgroup_slice(wg_first, place);
    }
