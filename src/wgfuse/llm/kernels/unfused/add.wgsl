// Adds to the residual stream. A thread owns one quad of one token.

var<storage, read> sequence: Sequence;
var<storage, read> update: array<vec4f>;
var<storage, read_write> hidden: array<vec4f>;

fn run(workgroup: u32) {
    let index = workgroup * THREADS + thread;
    if index < sequence.count * (WIDTH / 4) {
        let value = hidden[index] + update[index];
        check(within(value, LARGEST), NOT_FINITE);
        hidden[index] = value;
    }
}
