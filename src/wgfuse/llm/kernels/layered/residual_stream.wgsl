// Writes the residual stream, and starts the RMSNorm that follows.
//
// RMSNorm is `hidden * gains / rms(hidden)`. Each quad is multiplied by its gains here, once, and
// not by each of the thousands of teams that will read it. Those add up the squares and divide.
// The kernel binds `hidden` and `normed`.

const WIDTH_GROUPS = (WIDTH + 31) / 32;

fn write_stream(token: u32, quad: u32, value: vec4f, gain: vec4f) {
    check(within(value, LARGEST), NOT_FINITE);
    hidden[token * WIDTH / 4 + quad] = value;

    let start = token * NORMED_GROUP_QUADS * WIDTH_GROUPS;
    let address = 4 * (start + swizzle(quad, WIDTH_GROUPS));
    let squares = 4 * (start + 8 * WIDTH_GROUPS);
    let scaled = value * gain;
    normed[address] = scaled.x;
    normed[address + 1] = scaled.y;
    normed[address + 2] = scaled.z;
    normed[address + 3] = scaled.w;
    normed[squares + quad] = dot(value, value);
}
