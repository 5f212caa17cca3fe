// Ends a tick, if all went well: moves the position on, and takes in the token that was sampled.
//
// It is one thread.

var<storage, read_write> sequence: Sequence;
var<storage, read> tokens: array<u32>;
var<storage, read_write> uses: array<u32>;  // As in head.wgsl.

const STALL = 0x10000u;  // The runner counts idle ticks in the high half of `pause`.

fn run(workgroup: u32) {
    check(atomicExchange(&status.finished, 0u) == TICK_WORKGROUPS, WORK_WAS_DROPPED);
    for (var fault = 0u; fault < arrayLength(&status.faults); fault++) {
        if atomicLoad(&status.faults[fault]) != 0 {
            status.fault = STAMP;
            return;
        }
    }
    if sequence.count == 0 {
        status.pause += STALL;
        return;
    }
    sequence.position += sequence.count;
    status.progress++;
    if SAMPLES {
        let token = tokens[sequence.length];
        sequence.length++;
        uses[token] += 2;
        for (var i = 0u; i < MAX_STOPS; i++) {
            status.done |= u32(token == sequence.stops[i]);
        }
    }
}
