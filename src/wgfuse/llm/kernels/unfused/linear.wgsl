// A matrix times a vector, and a bias.

var<storage, read> sequence: Sequence;
var<storage, read> biases: array<vec4f>;
var<storage, read_write> output: array<vec4f>;

fn run(workgroup: u32) {
    if first_token(workgroup) >= sequence.count {
        return;
    }
    let band = own_band(workgroup);
    let bias = biases[band];
    let products = multiply(MATRIX, workgroup);
    for (var i = 0u; i < OWNED; i++) {
        let token = own_token(workgroup, i);
        if in_bounds(token, band) {
            output[token * OUTPUT_BANDS + OUTPUT_START + band] = products[i] + bias;
        }
    }
}
