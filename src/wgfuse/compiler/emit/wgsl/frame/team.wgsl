// A team of neighbouring threads runs each row, and they exchange numbers by shuffles.

var<private> wg_team: u32;  // Its first thread's number in the subgroup.

// WebGPU leaves it to the driver which threads make a subgroup.
fn wg_join_team(thread: u32, id: u32, size: u32) {
    wg_team = id & (size - wg_shuffling);
    let lane = thread % wg_shuffling;
    wg_check((id - wg_team != lane) | (subgroupShuffle(thread, wg_team) != thread - lane), 1);
}

// All lanes store the same results, unless the driver has let them drift apart.
fn wg_agreed(word: u32) -> u32 {
    wg_check(word != subgroupShuffle(word, wg_team), 1);
    return word;
}
