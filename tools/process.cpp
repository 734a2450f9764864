#include "tools/process.hpp"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "hd/error.hpp"

namespace hd::cli {
namespace {

std::atomic<int> stop_signal = 0;

}  // namespace

void set_up_process() {
    spdlog::set_default_logger(spdlog::stderr_logger_mt("hodr"));
    spdlog::set_pattern(std::string(on_terminal() ? clear_line : "") + "%v");
    static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
    // The progress bar's library switches the whole process to the environment's locale, and leaves it there.
    if (on_terminal()) ::setenv("LC_ALL", "C", 1);
}

void catch_stop_signals() {
    struct sigaction action = {};
    action.sa_handler = [](int signal) { stop_signal = signal; };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction before = {};
        ::sigaction(signal, nullptr, &before);
        if (before.sa_handler != SIG_IGN) ::sigaction(signal, &action, nullptr);  // nohup has its way
    }
}

void stop_if_asked() {
    if (stop_signal != 0) throw Stopped(stop_signal);
}

std::stop_token stop_on_signals() {
    catch_stop_signals();
    const std::stop_source source;
    // A signal's handler may not do this itself.
    std::thread([source] {
        while (stop_signal == 0) std::this_thread::sleep_for(std::chrono::milliseconds(50));
        source.request_stop();
    }).detach();
    return source.get_token();
}

void prepare_to_serve() {
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    rlimit files = {};
    if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return;
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
}

bool on_terminal() {
    const char* kind = std::getenv("TERM");
    return ::isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

void flush_output() {
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
        throw OutputError("Cannot write to standard output. Send it somewhere with room.");
    }
}

int leave_quickly(int status) {
    flush_output();
    stop_if_asked();
#ifndef __SANITIZE_ADDRESS__
    if (std::getenv("CUDA_INJECTION64_PATH") == nullptr && std::getenv("LD_PRELOAD") == nullptr) std::_Exit(status);
#endif
    return status;
}

}  // namespace hd::cli
