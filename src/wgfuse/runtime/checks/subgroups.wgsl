// If this fails, no row is shared by a team. Each team also checks that it fits in a subgroup.

fn check_neighbours_exchange_numbers() -> bool {
    let own = 7 * thread + zero;
    let other = subgroupShuffleXor(own, 1 + zero);
    return (other != own) & (subgroupShuffleXor(other, 1 + zero) == own);
}
