from support.network import is_private

collect_ignore = [] if is_private() else ["private"]
