// Ends a tick, if all its workgroups have run and none has faulted.

@compute @workgroup_size(1)
fn main() {
    if atomicLoad(&status.finished) == EXPECTED && status.fault == 0 {
        wg_close_tick();
    }
}
