// Daemons and clients that start, stop and die.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "core/files.h"
#include "daemon.h"
#include "proto/unix_socket.h"

namespace tensord {
namespace {

// Runs tensord to its end, and returns its exit code and what it said.
std::string Refusal(const Strings& flags) {
  const TempDir folder;
  Strings arguments = {BesideTests(TENSORD_PATH), "--opencl-device", "none", "--cache-dir",
                       folder / "cache"};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  const int code = Process(arguments, {}, folder / "log").End(0);
  return std::to_string(code) + " " + ReadFile(folder / "log").value();
}

#define EXPECT_SAYS(text, part) EXPECT_NE((text).find(part), std::string::npos) << (text)

TEST(LifecycleTest, ASecondDaemonRefusesAndTheFirstServesOn) {
  const Daemon daemon;
  const TempDir other;
  EXPECT_SAYS(Refusal({"--socket", daemon.socket()}),
              "1 tensord: another daemon is already serving");
  std::filesystem::remove(daemon.socket() + ".lock");
  EXPECT_SAYS(Refusal({"--socket", daemon.socket()}),
              "1 tensord: another daemon is already serving");
  EXPECT_SAYS(Refusal({"--socket", other / "s", "--listen", daemon.target("tcp")}),
              "cannot listen on");
  EXPECT_TRUE(IsOk(daemon.Connect().Run("sum", {Tensor()})));
}

TEST(LifecycleTest, BadOptionsAreRefused) {
  const TempDir folder;
  std::ofstream(folder / "file") << "thread = 2\n";
  EXPECT_SAYS(Refusal({"--socket", folder / std::string(200, 'x')}), "is too long");
  EXPECT_SAYS(Refusal({"--socket", folder / "file"}), "exists and is not a socket");
  EXPECT_SAYS(Refusal({"--threads", "0"}), "2 tensord: --threads");
  EXPECT_SAYS(Refusal({"--listen", "localhost"}), "must be HOST:PORT");
  EXPECT_SAYS(Refusal({"--socket", folder / "file", "--listen", "0.0.0.0:0"}),
              "add --insecure-listen");
  EXPECT_SAYS(Refusal({"--socket", folder / "file", "--config", folder / "file"}), "thread");
}

TEST(LifecycleTest, FlagsOverrideTheConfigFile) {
  const TempDir folder;
  std::ofstream(folder / "config")
      << "# A comment.\nthreads = 3\nmax-batch = 5\nopencl-device = none\n";
  const DaemonInfo info =
      Daemon({"--config", folder / "config", "--max-batch=7"}).Connect().Info().value();
  EXPECT_EQ(info.threads, 3);
  EXPECT_EQ(info.limits.at("max_batch"), 7);
}

TEST(LifecycleTest, AfterACrashImpatientClientsHearOfItAndTheNextDaemonStarts) {
  Daemon daemon;
  const Client local = daemon.Connect();
  PendingRun run = local.Operator("prod").Submit({SlowInput(local)});
  EXPECT_EQ(daemon.Stop(SIGKILL), 128 + SIGKILL);
  EXPECT_EQ(run.Wait().status().code(), StatusCode::kUnavailable);
  EXPECT_TRUE(
      Fails(Client::Connect(daemon.target()), "is tensord running?", StatusCode::kUnavailable));

  ASSERT_TRUE(daemon.Start()) << daemon.log();
  EXPECT_TRUE(IsOk(daemon.Connect().Run("sum", {Tensor()})));
}

TEST(LifecycleTest, SigtermFinishesShortWorkAndEndsTheRest) {
  Daemon daemon;
  const UniqueFd idle = ConnectUnix(daemon.socket(), SOCK_STREAM, 1).value();
  Process stopped(
      {BesideTests("../bin/tensorctl"), "--target", daemon.target(), "top", "--count=99"}, {},
      daemon.folder() / "top");
  ASSERT_TRUE(Eventually([&] { return daemon.Counter("sessions") == 1; }));
  kill(stopped.pid(), SIGSTOP);
  const Client busy = daemon.Connect();
  std::vector<PendingRun> long_runs;
  for (int i = 0; i < 200; ++i)
    long_runs.push_back(busy.Operator("prod").Submit({SlowInput(busy)}));
  Graph graph = {.batch_window = std::chrono::milliseconds(900)};
  graph.AddOutput(graph.Add("sum", {graph.AddInput()}));
  PendingRun short_run = daemon.Connect("grpc").Prepare(graph)->Submit(
      {Tensor()}, {}, {.priority = Priority::kRealtime});
  ASSERT_TRUE(
      Eventually([&] { return daemon.Counter("runs_in_flight") + daemon.Counter("runs") >= 201; }));

  EXPECT_EQ(daemon.Stop(SIGTERM), 0);
  EXPECT_TRUE(IsOk(short_run.Wait()));
  EXPECT_TRUE(Fails(long_runs.back().Wait(), "shut down", StatusCode::kUnavailable));
  EXPECT_FALSE(std::filesystem::exists(daemon.socket()));
  EXPECT_TRUE(ReadFile(daemon.folder() / "cache/costs").value().starts_with("tensord-costs-1\n"));
}

TEST(LifecycleTest, AForkedChildHasASessionOfItsOwnAndDoesNotKeepItsParents) {
  const Daemon daemon;
  std::optional<Client> client = daemon.Connect();
  const pid_t child = fork();
  if (child == 0) {
    const bool works = client->Run("sum", {Tensor()}).ok();
    client.reset();
    raise(SIGSTOP);
    _exit(works ? 0 : 1);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, WUNTRACED), child);
  EXPECT_TRUE(IsOk(client->Run("sum", {Tensor()})));
  client.reset();
  EXPECT_TRUE(Eventually([&] { return daemon.Counter("sessions") == 0; }));
  kill(child, SIGCONT);
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace tensord
