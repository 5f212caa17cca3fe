// Joins the splits of attention. It is a dispatch of its own, as workgroups cannot wait for others.
//
// A thread owns one chunk of one head.

var<storage, read> sequence: Sequence;
var<storage, read> partials: array<Partial>;

const CHUNKS = HEADS * HEAD_SIZE / 8;
const_assert BATCH == 1;

fn run(workgroup: u32) {
    let chunk = workgroup * THREADS + thread;
    if sequence.count == 0 || chunk >= CHUNKS {
        return;
    }
    var whole = EMPTY_PARTIAL;
    for (var split = 0u; split < SPLITS; split++) {
        whole.peak = max(whole.peak, partials[split * CHUNKS + chunk].peak);
    }
    for (var split = 0u; split < SPLITS; split++) {
        whole = add_partial(whole, partials[split * CHUNKS + chunk]);
    }
    write_attended(0u, chunk, whole);
}
