// Starts a tick: decides how many tokens it takes, and looks up their embeddings.
//
// A thread owns one quad of one token. A dispatch has the rows of bands FIRST_BAND up to END_BAND.

var<storage, read_write> sequence: Sequence;
var<storage, read> tokens: array<u32>;
var<storage, read> gains: array<vec4f>;
var<storage, read_write> hidden: array<vec4f>;
var<storage, read_write> normed: array<f32>;  // Read as `input` in multiply.wgsl.

fn run(workgroup: u32) {
    let idle = status.done != 0 || status.fault != 0 || status.progress >= status.stop_at;
    let count = select(min(sequence.length - sequence.position, BATCH), 0u, idle);
    let index = workgroup * THREADS + thread;
    if index == 0 {
        sequence.count = count;
    }
    let token = index / (WIDTH / 4);
    let quad = index % (WIDTH / 4);
    if token >= count {
        return;
    }
    let row = tokens[sequence.position + token];
    if row / 4 < FIRST_BAND || row / 4 >= END_BAND {
        return;
    }
    write_stream(token, quad, read_row(MATRIX, row, quad), gains[quad]);
}
