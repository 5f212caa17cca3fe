    wg_slot = i32(wg_thread);
    wg_rows = $count;
    wg_find_row(paused != 0);
    var wg_tank = select(i32(status.fuel), 0, wg_row == wg_no_row);
    while (wg_bookmark != wg_ended) & (wg_tank > 0) & (wg_fault < 0) {
        wg_place = i32(wg_bookmark & 0xffff);
        wg_bookmark = wg_ended;
        wg_grant = min(wg_tank, $quantum);
        // Once the queue is empty, there is nothing to stop for.
        if wg_place != 0 && wg_rows_taken() == wg_rows {
            wg_grant = wg_tank;
        }
        wg_unspent = 0;
        $function(i32(wg_row));
        wg_tank -= wg_grant - wg_unspent;
        if (wg_bookmark == wg_ended) & (wg_fault < 0) {
            wg_take_row();
        }
    }
    var flags = select(wg_any_paused, 0u, wg_bookmark == wg_ended);
    if wg_faulted(min(wg_row, wg_rows - 1)) {
        // Python would never have got to the rows that are still in the queue.
        atomicMax(&status.faults[wg_queue], wg_rows);
        wg_bookmark = wg_ended;
        flags = wg_any_faulted;
    }
    wg_leave_row();

    // The last thread to get here reports for all.
    let seen = wg_count_in(wg_thread, flags);
    if (seen & ~wg_flags) == wg_count {
        if (seen & wg_any_paused) == 0 {
            atomicStore(&status.faults[wg_queue], 0u);
        }
        wg_end_dispatch(seen);
    }
