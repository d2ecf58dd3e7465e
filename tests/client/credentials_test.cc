// TLS and tokens, in the library and on the command line.

#include "opserve/client.h"
#include "tests/client/fake_server.h"
#include "tests/client/shell_test.h"
#include "tests/client/testing.h"
#include "tests/server/eventually.h"

namespace opserve {
namespace {

using namespace std::string_literals;
using absl::StatusCode;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

const Request kPlain = {.model = "plain"};

class TokenTest : public ShellTest {
 protected:
  absl::StatusOr<Client> Connect(const std::string& contents) {
    return Client::Create(fake_.address(), {.token_file = folder_.Write("token", contents)});
  }

  FakeServer fake_;
};

TEST_F(TokenTest, ReadsFilesAsPeopleSaveThem) {
  fake_.RequireToken("s3=");
  for (const std::string& contents : {"s3="s, "s3=\n"s, " s3=\r\n\r\n"s, "\xEF\xBB\xBFs3=\r\n"s,
                                      "\xFF\xFEs\0003\0=\0\r\0\n\0"s}) {
    const Client client = Connect(contents).value();
    EXPECT_EQ(client.Call(kPlain).status(), absl::OkStatus());
    EXPECT_EQ(client.OpenStream().CallAsync(kPlain).get().status(), absl::OkStatus());
    EXPECT_TRUE(fake_.calls().back().streamed);
  }
}

TEST_F(TokenTest, RefusesOtherFilesWithoutQuotingThem) {
  EXPECT_THAT(Connect("\r\n"), IsInvalid("token: it holds no token"));
  for (const std::string& contents : {"secret\nsecret"s, "Bearer secret"s, "secret\xC3\xA9"s,
                                      "secret" + std::string(9000, 'a')}) {
    EXPECT_THAT(Connect(contents).status().ToString(),
                AllOf(HasSubstr("expected one token"), Not(HasSubstr("secret"))));
  }
  EXPECT_THAT(Client::Create(fake_.address(), {.token_file = folder_.Path("none")}),
              Fails(StatusCode::kNotFound, "none: No such file"));
}

TEST_F(TokenTest, IsNotSentInTheClearBeyondLoopback) {
  const ClientOptions options = {
      .token_file = folder_.Write("token", "secret"),
      .resolve = [](const std::string&) { return std::vector<std::string>{"127.0.0.1"}; }};
  // These lead to the fake, but neither shows that it stays on this host.
  for (const std::string host : {"0.0.0.0:", "127.0.0.1.test:"}) {
    EXPECT_THAT(Client::Create(fake_.address() + ',' + host + fake_.port(), options),
                IsInvalid("in the clear to " + host));
  }
  EXPECT_EQ(Client::Create("localhost:" + fake_.port(), options)->Call(kPlain).status(),
            absl::OkStatus());
}

TEST_F(TokenTest, ARefusalMakesTheClientLookForANewOne) {
  const Client client = Connect("old").value();
  fake_.RequireToken("new");
  EXPECT_THAT(client.Call(kPlain), Fails(StatusCode::kUnauthenticated, "wrong token"));
  EXPECT_EQ(fake_.calls().size(), 1);
  folder_.Write("token", "new");
  EXPECT_EQ(client.Call(kPlain).status(), absl::OkStatus());
}

TEST_F(TokenTest, AStreamMovesOnToANewOne) {
  const Client client = Connect("old").value();
  const Stream stream = client.OpenStream();
  ASSERT_EQ(stream.CallAsync(kPlain).get().status(), absl::OkStatus());
  fake_.RequireToken("new");
  folder_.Write("token", "new");
  for (int i = 0; i < 2; ++i) EXPECT_EQ(stream.CallAsync(kPlain).get().status(), absl::OkStatus());
  EXPECT_TRUE(fake_.calls().back().streamed);
}

TEST_F(TokenTest, TheCommandSendsItAndNeverPrintsIt) {
  fake_.RequireToken("secret");
  EXPECT_EQ(
      Run("echo secret | opserve call plain x=1 --token-file /dev/stdin", fake_.address()).code, 0);
  EXPECT_THAT(Error("echo secret2 >t; opserve call plain x=1 --token-file t", fake_.address()),
              AllOf(HasSubstr("UNAUTHENTICATED"), Not(HasSubstr("secret"))));
  EXPECT_EQ(Run("opserve status --token-file ''").code, 2);
}

class TlsTest : public ShellTest {
 protected:
  // NAME.pem and NAME.key for two authorities, and for three names that the first vouches for.
  TlsTest() {
    Output(R"sh(set -e
      make() {
        name=$1; shift
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj "/CN=$name" \
          -keyout "$name.key" -out "$name.pem" "$@"
      }
      make ca; make stranger
      for name in server.test alice bob; do
        make $name -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
          -addext "subjectAltName=DNS:$name$([ $name != server.test ] || echo ,DNS:localhost)"
      done)sh");
  }

  FakeOptions Serving(const std::string& client_ca = "") const {
    return {.certificate = folder_.Read("server.test.pem"),
            .key = folder_.Read("server.test.key"),
            .client_ca = client_ca.empty() ? "" : folder_.Read(client_ca)};
  }

  ClientOptions Using(const std::string& ca, const std::string& identity = "") const {
    return {.retry_for = absl::ZeroDuration(),
            .tls_ca_file = folder_.Path(ca + ".pem"),
            .tls_cert_file = identity.empty() ? "" : folder_.Path(identity + ".pem"),
            .tls_key_file = identity.empty() ? "" : folder_.Path(identity + ".key"),
            .refresh_interval = absl::Milliseconds(2),
            .resolve = [](const std::string&) { return std::vector<std::string>{"127.0.0.1"}; }};
  }

  static absl::Status Try(const std::string& address, const ClientOptions& options) {
    return Client::Create(address, options).value().Call(kPlain).status();
  }
};

TEST_F(TlsTest, ChecksTheServersAuthorityAndName) {
  const FakeServer fake(Serving());
  const auto refused = Fails(StatusCode::kUnavailable, fake.port());
  EXPECT_THAT(Try("server.test:" + fake.port(), Using("stranger")), refused);
  EXPECT_THAT(Try("other.test:" + fake.port(), Using("ca")), refused);
  EXPECT_THAT(Try(fake.address(), Using("ca")), refused);
  EXPECT_THAT(Try("localhost:" + fake.port(), {.retry_for = absl::ZeroDuration(), .tls = true}),
              refused);
  EXPECT_THAT(Try(fake.address(), kNoPatience), refused);
  EXPECT_THAT(fake.calls(), IsEmpty());

  ClientOptions options = Using("ca");
  options.token_file = folder_.Write("token", "secret");
  EXPECT_EQ(Try("server.test:" + fake.port(), options), absl::OkStatus());
  EXPECT_EQ(fake.calls().at(0).authorization, "Bearer secret");
}

TEST_F(TlsTest, PicksUpNewFilesWithoutARestart) {
  const FakeServer fake(Serving("ca.pem"));
  Output("cp stranger.pem trusted.pem; cp alice.pem me.pem; cp alice.key me.key");
  ClientOptions options = Using("trusted", "me");
  options.token_file = folder_.Write("token", "old");
  const Client client = Client::Create("server.test:" + fake.port(), options).value();
  EXPECT_FALSE(client.Call(kPlain).ok());
  Output("cp ca.pem trusted.pem");
  ASSERT_TRUE(Eventually([&] { return client.Call(kPlain).ok(); }));

  const auto next_call = [&] {
    EXPECT_EQ(client.Call(kPlain).status(), absl::OkStatus());
    return fake.calls().back();
  };
  // The new token shows that the client has seen a certificate whose key is still to come.
  Output("cp bob.pem me.pem; echo new >token");
  ASSERT_TRUE(Eventually([&] { return next_call().authorization == "Bearer new"; }));
  EXPECT_EQ(next_call().identity, "alice");
  Output("cp bob.key me.key");
  EXPECT_TRUE(Eventually([&] { return next_call().identity == "bob"; }));
}

TEST_F(TlsTest, TheCommandTakesCertificates) {
  const FakeServer fake(Serving("ca.pem"));
  const std::string address = "localhost:" + fake.port();
  const std::string call = "opserve call plain x=1 ";
  const std::string alice = " --tls-cert alice.pem --tls-key alice.key";
  EXPECT_EQ(Run(call + "--tls-ca ca.pem" + alice, address).code, 0);
  EXPECT_EQ(fake.calls().at(0).identity, "alice");
  EXPECT_THAT(Error(call + "--tls-ca ca.pem", address), HasSubstr("UNAVAILABLE: " + address));

  const FakeServer open(Serving());
  EXPECT_EQ(Run("export GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=ca.pem;" + call + "--tls",
                "localhost:" + open.port())
                .code,
            0);
}

TEST_F(TlsTest, GetsIntoTheRealServer) {
  ClientOptions options = Using("ca", "alice");
  options.token_file = folder_.Write("token", "a-secret-of-some-length\n");
  const ServerProcess server({"--backend=cpu", "--tls-cert", folder_.Path("server.test.pem"),
                              "--tls-key", folder_.Path("server.test.key"), "--tls-client-ca",
                              options.tls_ca_file, "--token-file", options.token_file});
  const std::string address = "server.test" + server.address().substr(server.address().rfind(':'));
  const std::vector<float> x = {-1};
  const Client client = Client::Create(address, options).value();
  EXPECT_THAT(Y<float>(client.Call(Apply("abs", x))), ElementsAre(1));
  EXPECT_THAT(Y<float>(client.OpenStream().CallAsync(Apply("abs", x)).get()), ElementsAre(1));

  const Client tokenless = Client::Create(address, Using("ca", "alice")).value();
  EXPECT_THAT(tokenless.OpenStream().CallAsync(Apply("abs", x)).get(),
              Fails(StatusCode::kUnauthenticated, "token"));
}

TEST_F(TlsTest, NamesAFileThatWillNotDo) {
  Output("openssl pkey -in alice.key -aes128 -passout pass:word -out locked.key");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"--tls-ca none.pem", "cannot read none.pem"},
      {"--tls-ca ca.key", "ca.key: it holds no PEM certificate"},
      {"--tls-cert alice.pem", "must be given together"},
      {"--tls-cert alice.key --tls-key alice.key", "alice.key: it holds no PEM certificate"},
      {"--tls-cert alice.pem --tls-key locked.key", "locked.key: it holds no unencrypted"},
      {"--tls-cert alice.pem --tls-key bob.key", "bob.key: it is not the key of alice.pem"}};
  for (const auto& [flags, cause] : cases) {
    EXPECT_THAT(Error("opserve status " + flags), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace opserve
