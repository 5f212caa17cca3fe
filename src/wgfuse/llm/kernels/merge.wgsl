// Joins the splits of attention. It is a dispatch of its own, as workgroups cannot wait for others.
//
// A thread owns one chunk of one head of one token.
//
// uses: softmax

var<storage, read> sequence: Sequence;
var<storage, read> partials: array<Partial>;
var<storage, read_write> attended: array<vec4f>;

const HEAD_CHUNKS = HEAD_SIZE / 8;
const CHUNKS = HEADS * HEAD_CHUNKS;
const OUTPUT_GROUPS = (CHUNKS + 3) / 4;

fn run(workgroup: u32) {
    let token = (workgroup * THREADS + thread) / CHUNKS;
    let chunk = (workgroup * THREADS + thread) % CHUNKS;
    if token >= sequence.count {
        return;
    }
    var whole = NOTHING;
    for (var split = 0u; split < splits_in_use(sequence.position + token); split++) {
        let index = partial_index(token, chunk / HEAD_CHUNKS, split, chunk % HEAD_CHUNKS);
        whole = combine(whole, partials[index]);
    }
    let start = token * 8 * OUTPUT_GROUPS;
    attended[start + spread(2 * chunk, OUTPUT_GROUPS)] = whole.values[0] / whole.weight;
    attended[start + spread(2 * chunk + 1, OUTPUT_GROUPS)] = whole.values[1] / whole.weight;
}
