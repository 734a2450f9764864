#include "hd/host_memory.hpp"
#include "tests/front/helpers.hpp"

namespace hd::front {

TEST_CASE("Host memory is what the tightest control group leaves") {
    const Workplace workplace;
    const std::int64_t all = host_memory_bytes("none");
    CHECK(all > 1 << 28);

    write_text("new/proc/self/cgroup", "0::/slurm/job_7/step_0\n");
    write_text("new/sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n");
    CHECK(host_memory_bytes("new") == all);
    write_text("new/sys/fs/cgroup/slurm/memory.max", "9000000\n");
    write_text("new/sys/fs/cgroup/slurm/job_7/memory.max", "5000000\n");
    write_text("new/sys/fs/cgroup/slurm/job_7/memory.stat", "anon 1000000\nfile 3000000\nanon_thp 7\n");
    CHECK(host_memory_bytes("new") == 4'000'000);

    // A container sees its own group at the top.
    write_text("old/proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/\n");
    write_text("old/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    CHECK(host_memory_bytes("old") == all);
    write_text("old/sys/fs/cgroup/memory/memory.limit_in_bytes", "3000000\n");
    write_text("old/sys/fs/cgroup/memory/memory.stat", "rss 5\ntotal_cache 2000000\ntotal_rss 500000\n");
    CHECK(host_memory_bytes("old") == 2'500'000);
}

}  // namespace hd::front
