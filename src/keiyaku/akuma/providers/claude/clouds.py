"""Claude on a cloud: where it is served, and the one login that a worker needs for it."""

import configparser
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keiyaku.akuma.providers import loose_json
from keiyaku.akuma.providers.claude import outside
from keiyaku.akuma.providers.claude.config import Config
from keiyaku.akuma.providers.loose_json import Json, table


class Cloud(Struct, frozen=True):
    switch: str  # The variable that selects it.
    name: str
    keys: str  # A glob for the variables that hold its keys.


BEDROCK = Cloud("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock", "AWS_*")
VERTEX = Cloud("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI", "GOOGLE_APPLICATION_CREDENTIALS")
FOUNDRY = Cloud("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry", "AZURE_*")


def chosen(config: Config) -> Cloud | None:
    for cloud in (BEDROCK, VERTEX, FOUNDRY):
        if config.is_on(cloud.switch):
            return cloud
    return None


def endpoints(config: Config, cloud: Cloud) -> list[str]:
    env = config.env
    if cloud == BEDROCK:
        region = aws_region(config)
        own = env.get("ANTHROPIC_BEDROCK_BASE_URL") or env.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
        runtime = own or f"https://bedrock-runtime.{region}.amazonaws.com"
        return [runtime, f"https://bedrock.{region}.amazonaws.com"]
    if cloud == VERTEX:
        regions = {env.get("CLOUD_ML_REGION") or "us-east5"}
        regions.update(env[name] for name in env if name.startswith("VERTEX_REGION_"))
        urls = [_vertex_url(region) for region in sorted(regions)]
        if env.get("ANTHROPIC_VERTEX_BASE_URL"):
            urls = [env["ANTHROPIC_VERTEX_BASE_URL"]]
        return [*urls, "https://oauth2.googleapis.com"]
    urls = ["https://login.microsoftonline.com"]
    if env.get("ANTHROPIC_FOUNDRY_BASE_URL"):
        urls.append(env["ANTHROPIC_FOUNDRY_BASE_URL"])
    elif env.get("ANTHROPIC_FOUNDRY_RESOURCE"):
        urls.append(f"https://{env['ANTHROPIC_FOUNDRY_RESOURCE']}.services.ai.azure.com")
    return urls


def _vertex_url(region: str) -> str:
    if region == "global":
        return "https://aiplatform.googleapis.com"
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{region}-aiplatform.googleapis.com"


def aws_region(config: Config) -> str:
    named = config.env.get("AWS_REGION") or config.env.get("AWS_DEFAULT_REGION")
    return named or _aws_profile(config).get("region") or "us-east-1"


def uses_aws_profile(config: Config) -> bool:
    env = config.env
    if config.is_on("CLAUDE_CODE_SKIP_BEDROCK_AUTH") or env.get("AWS_BEARER_TOKEN_BEDROCK"):
        return False
    if env.get("AWS_PROFILE") or config.settings.get("awsCredentialExport"):
        return True
    return not env.get("AWS_ACCESS_KEY_ID")


def aws_credentials(config: Config) -> Json:
    """The chosen profile's keys, in the form that a `credential_process` prints."""
    export = config.settings.get("awsCredentialExport")
    profile = _aws_profile(config)
    is_plain = "role_arn" not in profile
    if export:
        printed = outside.output(config, ["/bin/sh", "-c", str(export)], "awsCredentialExport")
    elif is_plain and "aws_access_key_id" in profile:
        return {
            "Version": 1,
            "AccessKeyId": profile["aws_access_key_id"],
            "SecretAccessKey": profile.get("aws_secret_access_key"),
            "SessionToken": profile.get("aws_session_token"),
        }
    elif is_plain and "credential_process" in profile:
        argv = ["/bin/sh", "-c", profile["credential_process"]]
        printed = outside.output(config, argv, "the AWS profile's credential_process")
    else:
        argv = ["aws", "configure", "export-credentials", "--format", "process"]
        printed = outside.output(config, argv, "`aws configure export-credentials` (AWS CLI 2)")
    found = loose_json.read(printed)
    found = table(found, "Credentials") or found
    if "AccessKeyId" not in found:
        raise outside.NoLogin("the command that gives the AWS login printed no AccessKeyId")
    return {**found, "Version": 1}


def _aws_profile(config: Config) -> dict[str, str]:
    name = config.env.get("AWS_PROFILE") or "default"
    found: dict[str, str] = {}
    for variable, default, sections in (
        ("AWS_CONFIG_FILE", ".aws/config", [name, f"profile {name}"]),
        ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials", [name]),
    ):
        parser = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error, ValueError):  # The AWS CLI will report it.
            parser.read(config.env.get(variable) or config.home / default, encoding="utf-8")
        for section in sections:
            if parser.has_section(section):
                found.update(parser.items(section))
    return found


def google_service_account(config: Config) -> bytes | None:
    """The key file that the user has named, if there is no `gcloud` to get a token with it."""
    path = config.env.get("GOOGLE_APPLICATION_CREDENTIALS")
    if not path or shutil.which("gcloud", path=config.env.get("PATH")):
        return None
    if loose_json.read(Path(path)).get("type") != "service_account":
        return None
    return Path(path).read_bytes()


def google_token(config: Config) -> str:
    argv = ["gcloud", "auth", "application-default", "print-access-token"]
    return outside.output(config, argv, f"`{' '.join(argv)}`")
