// RMSNorm, the projections to queries, keys and values, RoPE, and the write to the cache.
//
// A team owns one band of one of the three matrices, which may each have a format of their own.
//
// uses: multiply, place

var<storage, read> sequence: Sequence;
var<storage, read> biases: array<vec4f>;

fn run(workgroup: u32) {
    let first = team_token(workgroup);
    if first >= sequence.count {
        return;
    }
    let band = team_band(workgroup);
    var shares: array<vec4f, TOKENS>;
    // In one format, the three lie end to end, and QUERY leads to the bands of them all.
    if ONE_FORMAT || band < FIRST_KEY {
        shares = multiply(QUERY, band, first);
    } else if band < FIRST_VALUE {
        shares = multiply(KEY, band, first);
    } else {
        shares = multiply(VALUE, band, first);
    }
    for (var token = first; token < first + TOKENS; token++) {
        let projected = team_sum(shares[token - first]) * norm_factor(token) + biases[band];
        if !HEAD_NORM {
            place(token, band, projected);
        } else if writes(token, band) {
            projections[token * QKV_BANDS + band] = projected;  // For head_norm.wgsl.
        }
    }
}
