#include "tests/front/process.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <csignal>
#include <future>
#include <iterator>
#include <sstream>
#include <utility>

namespace hd::front {
namespace {

std::vector<char*> pointers(std::vector<std::string>& words) {
    std::vector<char*> list(words.size() + 1);
    for (std::size_t i = 0; i < words.size(); ++i) list[i] = words[i].data();
    return list;
}

// The end to read and the end to write.
std::array<int, 2> channel(bool terminal) {
    std::array<int, 2> ends{};
    if (terminal) {
        ends[0] = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (ends[0] < 0) SKIP("This machine has no pseudo-terminals.");
        REQUIRE(::unlockpt(ends[0]) == 0);
        ends[1] = ::open(::ptsname(ends[0]), O_WRONLY | O_NOCTTY | O_CLOEXEC);
    } else {
        REQUIRE(::pipe2(ends.data(), O_CLOEXEC) == 0);
    }
    return ends;
}

std::string drain(int file) {
    std::string text;
    std::array<char, 4096> buffer{};
    for (ssize_t count = 0; (count = ::read(file, buffer.data(), buffer.size())) > 0;)
        text.append(buffer.data(), count);
    return text;
}

}  // namespace

Hodr::Hodr(std::vector<std::string> words, Conditions conditions) {
    words.insert(words.begin(), HODR_PROGRAM);
    const std::vector<char*> arguments = pointers(words);
    const std::vector<char*> variables = pointers(conditions.variables);
    const auto err = channel(conditions.terminal);
    const auto out = channel(false);
    id_ = ::fork();
    if (id_ == 0) {
        ::dup2(out[1], STDOUT_FILENO);
        ::dup2(err[1], STDERR_FILENO);
        const auto bytes = static_cast<rlim_t>(conditions.file_size_limit);
        const rlimit limit{bytes, bytes};
        if (conditions.file_size_limit >= 0) ::setrlimit(RLIMIT_FSIZE, &limit);
        ::prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0);
        static_cast<void>(std::signal(SIGINT, SIG_DFL));  // a background job inherits it ignored
        ::execve(arguments[0], arguments.data(), variables.data());
        ::_exit(127);
    }
    ::close(out[1]);
    ::close(err[1]);
    out_ = out[0];
    err_ = err[0];
    REQUIRE(id_ > 0);
}

Hodr::~Hodr() {
    if (id_ > 0) {
        send(SIGKILL);
        ::waitpid(id_, nullptr, 0);
    }
    ::close(out_);
    ::close(err_);
}

void Hodr::send(int signal) const {
    if (id_ > 0) ::kill(id_, signal);
}

Ended Hodr::wait() {
    auto err = std::async(std::launch::async, drain, err_);
    Ended ended{.out = drain(out_), .err = err.get()};
    int how = 0;
    ::waitpid(std::exchange(id_, 0), &how, 0);
    if (WIFEXITED(how)) ended.status = WEXITSTATUS(how);
    if (WIFSIGNALED(how)) ended.signal = WTERMSIG(how);
    UNSCOPED_INFO(ended.err);
    return ended;
}

std::vector<std::string> split(const std::string& line) {
    std::istringstream in(line);
    return {std::istream_iterator<std::string>(in), {}};
}

Ended hodr(const std::string& line, const Hodr::Conditions& conditions) { return Hodr(split(line), conditions).wait(); }

}  // namespace hd::front
