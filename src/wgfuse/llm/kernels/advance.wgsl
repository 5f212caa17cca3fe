// Ends a tick, if all went well: moves the position on, and takes in the token that was sampled.
//
// It is one thread.

var<storage, read_write> sequence: Sequence;
var<storage, read> tokens: array<u32>;
var<storage, read_write> uses: array<u32>;  // As in formulas.wgsl.

fn run(workgroup: u32) {
    check(atomicExchange(&status.finished, 0u) == TICK_WORKGROUPS, WORK_WAS_DROPPED);
    var marks = 0u;
    for (var fault = 0u; fault < FAULTS; fault++) {
        marks |= atomicLoad(&status.faults[fault]);
    }
    if marks != 0 {
        status.fault = STAMP;
        return;
    }
    if sequence.count == 0 {
        wg_stall_tick();
        return;
    }
    sequence.position += sequence.count;
    wg_close_tick();
    if SAMPLES {
        let token = tokens[sequence.length];
        sequence.length++;
        uses[token] += 2;
        var stopped = false;
        for (var i = 0u; i < MAX_STOPS; i++) {
            stopped |= token == sequence.stops[i];
        }
        status.done = u32(stopped);
    }
}
