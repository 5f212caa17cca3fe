// The device's own 64-bit integers. If these fail, kernels use pairs of words.

fn given(low: u32, high: u32) -> u64 {
    return (u64(high + zero) << 32) | u64(low + other_zero);
}

fn has_words(x: u64, low: u32, high: u32) -> bool {
    return (u32(x) == low) & (u32(x >> 32) == high);
}

fn check_64_bit_integers_are_exact() -> bool {
    let a = given(0xfedcba98u, 0x89abcdefu);
    let b = given(0x76543211u, 0x123u);
    let products = has_words(a * b, 0x52fa1418u, 0x99c305eeu);
    let halves = has_words(u64(u32(a)) * u64(u32(b)), 0x52fa1418u, 0x75cd9047u);
    let sums = has_words(a + b, 0x7530eca9u, 0x89abcf13u) & has_words(b - a, 0x77777779u, 0x76543333u);
    return products & halves & sums & has_words(a / b, 0x78ebb0u, 0x0u) & (b < a) & (i64(a) < i64(b));
}
