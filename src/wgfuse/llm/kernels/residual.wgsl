// Adds a matrix times a vector to the residual stream: after attention, and after the gate.
//
// A team owns one band.
//
// uses: multiply, stream

var<storage, read> sequence: Sequence;
var<storage, read> biases: array<vec4f>;

fn run(workgroup: u32) {
    let first = team_token(workgroup);
    if first >= sequence.count {
        return;
    }
    let band = team_band(workgroup);
    let shares = multiply(MATRIX, band, first);
    for (var token = first; token < first + TOKENS; token++) {
        let update = team_sum(shares[token - first]) + biases[band];
        if writes(token, band) {
            write_stream(token, band, hidden[token * WIDTH / 4 + band] + update);
        }
    }
}
