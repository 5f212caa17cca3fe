// RMSNorm, the projections to queries, keys and values, RoPE, and the write to the cache.
//
// A team owns one band of one of the three matrices, which may each have a format of their own.
//
// uses: multiply, place

var<storage, read> sequence: Sequence;
var<storage, read> biases: array<vec4f>;

fn run(workgroup: u32) {
    if first_token(workgroup) >= sequence.count {
        return;
    }
    let band = own_band(workgroup);
    let bias = biases[band];
    start_norm(workgroup);
    let products = add_up(projection_shares(workgroup));
    for (var i = 0u; i < OWNED; i++) {
        let token = own_token(workgroup, i);
        var projected = vec4f();
        if exists(token, band) {
            projected = products[i] * norm_factor(token) + bias;
        }
        if !HEAD_NORM {
            place(token, band, projected);
        } else if exists(token, band) {
            projections[token * QKV_BANDS + band] = projected;  // For rotate.wgsl.
        }
    }
}

// In one format, the three lie end to end, and QUERY leads to the bands of them all.
fn projection_shares(workgroup: u32) -> Shares {
    let band = first_band(workgroup) + team();
    if ONE_FORMAT || band < FIRST_KEY {
        return shares_of(QUERY, workgroup);
    }
    if band < FIRST_VALUE {
        return shares_of(KEY, workgroup);
    }
    return shares_of(VALUE, workgroup);
}
