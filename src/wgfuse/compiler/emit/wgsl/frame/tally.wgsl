// Adds to one of the three words of a bin, and carries. WGSL has no wider atomics. Each carry is
// seen by just one thread, so the total is right in whatever order the threads come.
fn wg_tally(at: i32, amount: u32) {
    let place = u32(at) % 3;
    if amount != 0 && atomicAdd(&tallies[at], amount) > ~amount && place < 2 {
        if atomicAdd(&tallies[at + 1], 1u) == 0xffffffff && place < 1 {
            atomicAdd(&tallies[at + 2], 1u);
        }
    }
}
