// Ends a tick, if all its workgroups have run. This one has yet to count itself, and the count
// wraps to zero when it does.

fn run(workgroup: u32) {
    if atomicLoad(&status.finished) == EXPECTED && status.fault == 0 {
        atomicStore(&status.finished, 0xffffffffu);
        status.progress++;
    }
}
