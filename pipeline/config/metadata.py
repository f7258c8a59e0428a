"""The `metadata` section of the config."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, model_validator

from ...components.system.options import Options

PASSWORD_VARIABLE = "ROWMILL_METADATA_PASSWORD"
TLS_FILES = ("metadata.tls_ca", "metadata.tls_cert", "metadata.tls_key")


class MetadataOptions(Options):
    host: str | None = Field(
        None,
        description=f"A MySQL or MariaDB server, whose password is ${PASSWORD_VARIABLE}. Default: SQLite in the root.",
    )
    port: int = Field(3306, ge=1, le=65_535, description="The server's port.")
    database: str = Field("rowmill", pattern=r"^\w{1,63}$", description="It is created if the user may do that.")
    user: str = Field("rowmill", description="The account on the server.")
    tls: bool | None = Field(
        None, description="Encrypt the connection, and refuse a server that cannot. Any `tls_` key implies it."
    )
    tls_ca: str | None = Field(None, description="The certificate of an authority that must have signed the server's.")
    tls_cert: str | None = Field(None, description="The client's certificate, if the server asks for one.")
    tls_key: str | None = Field(None, description="That certificate's key.")
    path: str | None = Field(
        None, description="A local SQLite file for the store, in place of a server, if the root is a URL."
    )

    @model_validator(mode="before")
    @classmethod
    def _no_password(cls, given: Any) -> Any:
        if isinstance(given, dict) and "password" in given:
            raise ValueError(f"a config holds no password: put it in the variable {PASSWORD_VARIABLE}")
        return given

    @model_validator(mode="after")
    def _server_or_file(self) -> "MetadataOptions":
        if self.host and self.path:
            raise ValueError("set host or path, not both")
        if self.host and set(self.host) & set("@/"):
            raise ValueError(f"host is a name alone: set user, port and database apart, and ${PASSWORD_VARIABLE}")
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("set both tls_cert and tls_key, or neither")
        return self

    @property
    def stated(self) -> dict[str, Any]:
        """The keys that are set, as JSON data. A TLS key that is set to null counts, as it undoes a stored value."""
        given = self.model_dump(exclude_unset=True)
        return {key: value for key, value in given.items() if value is not None or key.startswith("tls")}

    def with_defaults_stated(self) -> "MetadataOptions":
        """A copy in which the defaults count as set, so that no stored value takes their place."""
        return MetadataOptions.model_construct(**self.model_dump(exclude_none=True))

    def laid_over(self, stored: Mapping[str, Any]) -> "MetadataOptions | None":
        """The keys that are set here, and for the others those that a root has `stored`. None if neither has any.

        The mixture is not checked: if it has both `host` and `path`, the host counts.
        """
        merged = {key: value for key, value in {**stored, **self.stated}.items() if value is not None}
        if not merged:
            return None
        return MetadataOptions.model_construct(**merged)
