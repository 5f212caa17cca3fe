fn first_crossing(thread: i32) {
    let saved = 2 * wg_threads + wg_slot;  // In scratch, with a stride.
    var t1 = 0;
    var resume = wg_place;
    var fuel = wg_fuel();
    let t2 = i32(inputs[2]) + thread * 2;
    let t3 = i32(inputs[3]);
    let t4 = i32(inputs[4]);
    let limit = wg_double(vec2u(inputs[6], inputs[7]));
    var left = false;
    var level = vec2u(0x0, 0x0 /* 0.0 */);
    if resume == 0 {
        left = false;
        level = vec2u(0x0, 0x0 /* 0.0 */);
    }
    var start = 0;
    let t5 = resume;
    if 0 < t5 {
        left = bool(scratch[saved + 0 * wg_threads]);
        level = wg_double(vec2u(scratch[saved + 2 * wg_threads], scratch[saved + 3 * wg_threads]));
        t1 = i32(scratch[saved + 4 * wg_threads]);
        resume = 0;
        start = i32(scratch[saved + 5 * wg_threads]);
    }
    let t6 = i32(u32(max(fuel, 0) + 21) / u32(22));
    let t7 = start + min(t3 - start, t6);
    var reached = start;
    for (var t = start; t < t7; t++) {
        let t8 = wg_rounded_f64(level);
        let t9 = (t4 + t) * 2;
        let value = wg_double(vec2u(inputs[t9], inputs[t9 + 1]));
        let t10 = (t2 + (t & 1)) * 2;
        let level_1 = wg_add_f64(t8, wg_rounded_f64(wg_mul_f64(wg_double(vec2u(inputs[t10], inputs[t10 + 1])), wg_sub_f64(value, t8))));
        if wg_lt_f64(limit, level_1) {
            t1 = t;
            left = true;
            break;
        }
        level = level_1;
        reached = t + 1;
    }
    let t11 = reached - start;
    if t11 == t6 {
        scratch[saved + 0 * wg_threads] = u32(left);
        scratch[saved + 2 * wg_threads] = wg_bits(level).x;
        scratch[saved + 3 * wg_threads] = wg_bits(level).y;
        scratch[saved + 4 * wg_threads] = u32(t1);
        scratch[saved + 5 * wg_threads] = u32(reached);
        wg_pause(1, (f32(reached) / max(f32(t3), 1.0)));
        return;
    }
    fuel = fuel - (t11 + 1) * 22;
    if !left {
        t1 = -1;
    }
    let t12 = wg_to_i64_i32(t1);
    let t13 = thread * 2;
    results[t13] = t12.x;
    results[t13 + 1] = t12.y;
    fuel = fuel - 3;
    wg_unspent = fuel;
}
