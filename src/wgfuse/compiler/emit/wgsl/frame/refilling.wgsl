// For a kernel whose rows end unevenly. Its threads take rows from a queue, so it needs only
// as many as the scratch buffer has room for. Each runs its row for a quantum of fuel at a time.
// Between two of those, the threads whose rows have ended take new ones, and all go on together.

// The word that counts the rows taken. Its fault site is never reported, and a count is smaller
// than the mark of any row.
const wg_queue = 1;
const wg_no_row = 0xffffffffu;
const wg_long_slice = 0x4000u;  // With less fuel, one wave would not repay the cost of a dispatch.

var<private> wg_slot: i32;  // This thread's place in the scratch buffer, whatever its row.
var<private> wg_rows: u32;
var<private> wg_row: u32;
var<private> wg_grant: i32;  // The fuel for one call of the function.
var<private> wg_unspent: i32;  // What is left of that, if the row has ended.

fn wg_fuel() -> i32 {
    return wg_grant;
}

// Rows are taken in order, so every row below one that faults has been begun.
fn wg_take_row() {
    wg_row = atomicAdd(&status.faults[wg_queue], 1u);
    wg_bookmark = select(wg_ended, 0u, wg_row < wg_rows);
}

fn wg_rows_taken() -> u32 {
    return min(atomicLoad(&status.faults[wg_queue]), wg_rows);
}

// The device has no room for a thread that starts after others have finished. If that took a row,
// each later dispatch would have one more wave of threads, and more rows would be left to the end.
fn wg_comes_late() -> bool {
    let waited = atomicLoad(&status.finished) != 0;
    return waited & (status.fuel >= wg_long_slice) & (wg_rows_taken() < wg_rows);
}

fn wg_find_row(resuming: bool) {
    wg_bookmark = 0;
    wg_row = wg_no_row;
    if resuming {
        wg_bookmark = scratch[wg_slot];
        wg_row = scratch[wg_threads + wg_slot];
    }
    if wg_bookmark == wg_ended {
        return;
    }
    if wg_row != wg_no_row {
        wg_bookmark = select(wg_bookmark, wg_ended, wg_lower_thread_faulted(wg_row));
    } else if wg_comes_late() {
        wg_pause(0, 1.0);
    } else {
        wg_take_row();
    }
}

// A runner takes the mean of the bookmarks' shares, so each also counts the rows that have ended.
fn wg_leave_row() {
    if wg_bookmark != wg_ended {
        let threads = f32(wg_threads);
        let ended = f32(wg_rows_taken()) - threads;
        let begun = threads * f32(wg_bookmark >> 16) / 65535.0;
        wg_pause(wg_bookmark & 0xffff, (ended + begun) / f32(wg_rows));
        scratch[wg_threads + wg_slot] = wg_row;
    }
    scratch[wg_slot] = wg_bookmark;
}
