// The last RMSNorm, the logits, and the penalties on tokens that have been used.
//
// A team owns one band, which is four tokens of the vocabulary.
//
// uses: multiply

var<storage, read> sequence: Sequence;
// For each token: twice the times that it was generated, plus one if the prompt has it.
var<storage, read> uses: array<vec4u>;
var<storage, read_write> logits: array<vec4f>;

fn run(workgroup: u32) {
    let first = team_token(workgroup);
    if first >= sequence.count {
        return;
    }
    let band = team_band(workgroup);
    let shares = multiply(MATRIX, band, first);
    for (var token = first; token < first + TOKENS; token++) {
        let raw = team_sum(shares[token - first]) * norm_factor(token);
        if writes(token, band) {
            check(within(raw, LARGEST), NOT_FINITE);
            let padding = 4 * band + vec4(0u, 1u, 2u, 3u) >= vec4(VOCABULARY);
            logits[token * VOCABULARY_BANDS + band] =
                select(penalised(raw, uses[band]), vec4(LOWEST), padding);
        }
    }
}

// The repetition penalty is transformers', and the other two are OpenAI's.
fn penalised(raw: vec4f, used: vec4u) -> vec4f {
    let penalty = sequence.repetition_penalty;
    let repeated = select(raw / penalty, raw * penalty, raw < vec4f());
    let times = vec4f(used / 2);
    let cost = sequence.frequency_penalty * times + sequence.presence_penalty * sign(times);
    return select(raw, repeated, used != vec4u()) - cost;
}
