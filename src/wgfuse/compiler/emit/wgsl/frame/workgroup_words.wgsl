var<workgroup> wg_offers: atomic<i32>;
var<workgroup> wg_verdict: i32;
