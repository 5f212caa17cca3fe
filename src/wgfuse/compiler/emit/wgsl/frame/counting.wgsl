// Counts the threads that have finished, so that the last of them can close the tick.

// Flags share a word with a count, as WGSL keeps only the operations on one atomic in order.
const wg_flags = 0xc0000000u;

var<workgroup> wg_group_finished: atomic<u32>;

// wgpu-native, unlike a browser, does not clear a workgroup's memory.
fn wg_start_count(thread: u32) {
    if thread % wg_group_size == 0 {
        atomicStore(&wg_group_finished, 0u);
    }
    workgroupBarrier();
}

// Counts a thread that is through, and gives the count so far or zero, under the flags of those
// counted. The last of each workgroup reports for it, as all would queue for the one word.
fn wg_count_in(thread: u32, flags: u32) -> u32 {
    if flags != 0 {
        atomicOr(&wg_group_finished, flags);
    }
    let seen = atomicAdd(&wg_group_finished, 1u) + 1;
    let members = min(u32(wg_threads) - thread / wg_group_size * wg_group_size, wg_group_size);
    if (seen & ~wg_flags) != members {
        return 0;
    }
    if (seen & wg_flags) != 0 {
        atomicOr(&status.finished, seen & wg_flags);
    }
    return atomicAdd(&status.finished, members) + members;
}
