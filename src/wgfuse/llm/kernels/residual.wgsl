// Adds a matrix times a vector to the residual stream: after attention, and after the gate.

var<storage, read> sequence: Sequence;
var<storage, read> biases: array<vec4f>;
var<storage, read> gains: array<vec4f>;
var<storage, read_write> hidden: array<vec4f>;
var<storage, read_write> normed: array<f32>;  // Read as `input` in multiply.wgsl.

fn run(workgroup: u32) {
    if first_token(workgroup) >= sequence.count {
        return;
    }
    // Asked for first, so that the wait for them hides behind the wait for the weights.
    let band = own_band(workgroup);
    let bias = biases[band];
    let gain = gains[band];
    let products = multiply(MATRIX, workgroup);
    for (var i = 0u; i < OWNED; i++) {
        let token = own_token(workgroup, i);
        if in_bounds(token, band) {
            write_stream(token, band, hidden[token * WIDTH / 4 + band] + products[i] + bias, gain);
        }
    }
}
